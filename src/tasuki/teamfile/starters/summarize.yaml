version: 1
description: A manager hands off to a specialist, who has a summarizer shorten the answer.
entry: manager
# model: openai:gpt-5.5

agents:
  manager:
    description: Takes each new request.
    instructions: Answer greetings and small talk yourself. Hand any real question to the specialist.
    handoffs:
      - to: specialist
        label: needs an expert

  specialist:
    description: Works out a full answer to a hard question.
    instructions: >-
      Work out a thorough answer. Give the whole of it to the summarizer,
      and reply with the summary.
    delegates:
      - to: summarizer
        label: shorten

  summarizer:
    description: Shortens a text to its main points.
    instructions: Summarize the text in at most three sentences. Keep every figure exact.

version: 1
description: A manager routes to a researcher, who hands notes to a writer.
entry: manager
# model: openai:gpt-5.5

agents:
  manager:
    description: Takes each new request.
    instructions: >-
      You run a research desk. Answer greetings and small talk yourself.
      Hand anything that needs facts gathered to the researcher.
    handoffs:
      - to: researcher
        label: needs research

  researcher:
    description: Gathers the facts on a question.
    instructions: >-
      List the facts that bear on the request, and mark any that you are unsure of.
      In the same reply, hand off to the writer.
    handoffs:
      - to: writer
        label: notes ready

  writer:
    description: Drafts the answer from research notes.
    instructions: Write a clear, short answer from the researcher's notes. Add no facts of your own.

version: 1
description: A manager asks a classifier, then hands off to a specialist.
entry: manager
# model: openai:gpt-5.5

agents:
  manager:
    description: Takes each new request.
    instructions: >-
      You are the front desk of a shop. Give the customer's message to the classifier.
      If it is a billing or technical matter, hand off to the specialist. Otherwise answer it yourself.
    delegates:
      - to: classifier
        label: what kind?
    handoffs:
      - to: specialist
        label: billing or technical

  classifier:
    description: Says what kind of request a message is.
    instructions: Classify the message.
    output:
      intent: billing | technical | other
      urgent: boolean

  specialist:
    description: Solves billing and technical problems.
    instructions: Solve the customer's problem step by step. Ask for any detail that you lack.

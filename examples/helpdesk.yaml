# A help desk with every kind of edge. Try: tasuki chat examples/helpdesk.yaml
version: 1
entry: triage
modules: [helpdesk_tools]
limits: {hops: 6}

agents:
  triage:
    instructions: Find out what the customer needs, then hand off.
    handoffs:
      - to: billing
        label: money
        input: {order: string}
      - to: tech
        label: faults
        context: summary
      - manager

  billing:
    description: Handles invoices and refunds.
    instructions: Check the order with look_up_order, and ask the policy agent before you refund it.
    tools: [look_up_order, refund]
    delegates: [policy]
    then: {to: reviewer, label: always reviewed}

  tech:
    description: Fixes outages and login trouble.
    instructions: Walk the customer through a fix.

  policy:
    description: Says whether a refund is allowed.
    instructions: A refund is allowed within 30 days, or when an order was charged twice.
    output: {allowed: boolean, reason: string}

  reviewer:
    instructions: Rewrite the last answer so that it is short, kind and promises nothing new.

people:
  manager:
    description: A person, for complaints and anything legal.

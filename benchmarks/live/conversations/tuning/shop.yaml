- turns:
  - message: "Where is my order 10482?"
    tag: request
    calls: {track_order: {order_id: "10482"}}
  - message: "That's too late. Cancel it."
    tag: follow-up
    calls: {cancel_order: {order_id: "10482"}}
  - message: "Can you look up invoice INV-771?"
    tag: new subject
    calls: {get_invoice: {invoice_id: "INV-771"}}

- turns:
  - message: "I need a refund for invoice INV-204."
    tag: request
    calls: {refund_invoice: {invoice_id: "INV-204"}}
  - message: "Was INV-205 paid?"
    tag: follow-up
    calls: {get_invoice: {invoice_id: "INV-205"}}
  - message: "Please change my address to 8 Mill Lane."
    tag: new subject
    calls: {change_address: {address: "8 Mill Lane"}}

- turns:
  - message: "Stop sending the newsletter to kim@example.com"
    tag: request
    calls: {unsubscribe: {email: "kim@example.com"}}
  - message: "Also change my delivery address to 41 Harbour Road."
    tag: follow-up
    calls: {change_address: {address: "41 Harbour Road"}}
  - message: "Has order 55310 shipped yet?"
    tag: new subject
    calls: {track_order: {order_id: "55310"}}

- turns:
  - message: "Cancel order 77015, I ordered the wrong size."
    tag: request
    calls: {cancel_order: {order_id: "77015"}}
  - message: "And track 77016 for me."
    tag: follow-up
    calls: {track_order: {order_id: "77016"}}
  - message: "Unsubscribe me from your emails: pat@example.org"
    tag: new subject
    calls: {unsubscribe: {email: "pat@example.org"}}

- turns:
  - message: "How much was invoice INV-930?"
    tag: request
    calls: {get_invoice: {invoice_id: "INV-930"}}
  - message: "I was overcharged, refund it please."
    tag: follow-up
    calls: {refund_invoice: {invoice_id: "INV-930"}}
  - message: "I'd also like to cancel order 20977."
    tag: new subject
    calls: {cancel_order: {order_id: "20977"}}

- turns:
  - message: "I've moved. My new address is 3 Rue Verte."
    tag: request
    calls: {change_address: {address: "3 Rue Verte"}}
  - message: "Refund invoice INV-118."
    tag: new subject
    calls: {refund_invoice: {invoice_id: "INV-118"}}
  - message: "When does order 64002 arrive?"
    tag: new subject
    calls: {track_order: {order_id: "64002"}}

- turns:
  - message: "Who is our contact at Brightwell?"
    tag: request
    calls: {find_customer: {company: "Brightwell"}}
  - message: "How much does the Sensor Kit cost?"
    tag: new subject
    calls: {get_price: {product: "Sensor Kit"}}
  - message: "Send them a quote for it."
    tag: earlier fact
    calls: {send_quote: {company: "Brightwell", product: "Sensor Kit"}}

- turns:
  - message: "price of the Gateway Pro"
    tag: request
    calls: {get_price: {product: "Gateway Pro"}}
  - message: "and the Gateway Mini"
    tag: follow-up
    calls: {get_price: {product: "Gateway Mini"}}
  - message: "look up the customer Oakline"
    tag: new subject
    calls: {find_customer: {company: "Oakline"}}

- turns:
  - message: "I just got off the phone with Tidewater and they were very keen. Save a note on them that they want a demo."
    tag: request
    calls: {save_note: {company: "Tidewater", note: "*demo*"}}
  - message: "Send Tidewater a quote for the Edge Router."
    tag: new subject
    calls: {send_quote: {company: "Tidewater", product: "Edge Router"}}
  - message: "Which plan is the customer Halden on?"
    tag: return
    calls: {find_customer: {company: "Halden"}}
  - message: "Great, that's it for today."
    tag: small talk

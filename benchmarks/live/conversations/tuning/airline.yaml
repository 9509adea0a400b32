- turns:
  - message: "Is flight KA204 on time?"
    tag: request
    calls: {flight_status: {flight: "KA204"}}
  - message: "What about KA377?"
    tag: follow-up
    calls: {flight_status: {flight: "KA377"}}
  - message: "My bag didn't arrive. The tag is 558102."
    tag: new subject
    calls: {trace_bag: {tag: "558102"}}

- turns:
  - message: "Add a checked bag to booking QX7T2."
    tag: request
    calls: {add_bag: {booking: "QX7T2"}}
  - message: "Also move me to seat 12A."
    tag: earlier fact
    calls: {change_seat: {booking: "QX7T2", seat: "12A"}}
  - message: "Actually make it 14C."
    tag: follow-up
    calls: {change_seat: {booking: "QX7T2", seat: "14C"}}
  - message: "Perfect, thank you!"
    tag: small talk

- turns:
  - message: "How much would I get back if I cancelled booking LM4P9?"
    tag: request
    calls: {refund_quote: {booking: "LM4P9"}}
  - message: "OK, cancel it."
    tag: follow-up
    calls: {cancel_booking: {booking: "LM4P9"}}
  - message: "What's the status of flight KA918?"
    tag: new subject
    calls: {flight_status: {flight: "KA918"}}

- turns:
  - message: "where is my bag, tag 771930"
    tag: request
    calls: {trace_bag: {tag: "771930"}}
  - message: "and 771931"
    tag: follow-up
    calls: {trace_bag: {tag: "771931"}}
  - message: "cancel booking ZZ81K"
    tag: new subject
    calls: {cancel_booking: {booking: "ZZ81K"}}
  - message: "one more bag missing: 640025"
    tag: return
    calls: {trace_bag: {tag: "640025"}}

- turns:
  - message: "Good morning. I'm travelling with my mother, who finds it hard to walk far, and I would feel much better if she were near the front. Her booking is HB52D. Could you put her in seat 2B?"
    tag: request
    calls: {change_seat: {booking: "HB52D", seat: "2B"}}
  - message: "That's kind of you. She has also bought far too many presents, so we'll need to add a bag to her booking."
    tag: earlier fact
    calls: {add_bag: {booking: "HB52D"}}
  - message: "Lastly, could you tell me if flight KA650 is delayed?"
    tag: return
    calls: {flight_status: {flight: "KA650"}}

- turns:
  - message: "Please cancel my booking, the reference is TR66W."
    tag: request
    calls: {cancel_booking: {booking: "TR66W"}}
  - message: "My wife's is TR67X. What refund would she get?"
    tag: follow-up
    calls: {refund_quote: {booking: "TR67X"}}
  - message: "She'll keep it then. Add a bag to TR67X."
    tag: new subject
    calls: {add_bag: {booking: "TR67X"}}

- turns:
  - message: "Which gate does KA112 leave from?"
    tag: request
    calls: {flight_status: {flight: "KA112"}}
  - message: "Put me in seat 20F, booking WN30C."
    tag: follow-up
    calls: {change_seat: {booking: "WN30C", seat: "20F"}}
  - message: "Hmm, how much would the refund be if I cancelled?"
    tag: earlier fact
    calls: {refund_quote: {booking: "WN30C"}}

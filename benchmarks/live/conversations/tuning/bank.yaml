- turns:
  - message: "I lost my card ending 4821, please freeze it."
    tag: request
    calls: {freeze_card: {last_four: "4821"}}
  - message: "And order me a replacement."
    tag: follow-up
    calls: {order_replacement: {last_four: "4821"}}
  - message: "What's my savings balance?"
    tag: new subject
    calls: {get_balance: {account: "savings*"}}

- turns:
  - message: "status of payment P-1093?"
    tag: request
    calls: {payment_status: {payment_id: "P-1093"}}
  - message: "I never made that one. Dispute it."
    tag: follow-up
    calls: {dispute_payment: {payment_id: "P-1093"}}
  - message: "freeze card 7730 too"
    tag: new subject
    calls: {freeze_card: {last_four: "7730"}}
  - message: "also check payment P-2210"
    tag: return
    calls: {payment_status: {payment_id: "P-2210"}}

- turns:
  - message: "How much is in my checking account?"
    tag: request
    calls: {get_balance: {account: "checking*"}}
  - message: "And in savings?"
    tag: follow-up
    calls: {get_balance: {account: "savings*"}}
  - message: "I want to dispute payment P-5541."
    tag: new subject
    calls: {dispute_payment: {payment_id: "P-5541"}}
  - message: "Thanks, that's all."
    tag: small talk

- turns:
  - message: "Hi there! So we moved house last month and everything has been chaos, and I finally got around to dropping my old provider, which means my old inbox is gone. Could you change my email to dana.k@example.com?"
    tag: request
    calls: {update_email: {email: "dana.k@example.com"}}
  - message: "Oh, and while unpacking I noticed the chip on my card is cracked, it's the one ending in 1156. I'd need a replacement."
    tag: new subject
    calls: {order_replacement: {last_four: "1156"}}
  - message: "How many days did you say that takes?"
    tag: follow-up
    output: "5"

- turns:
  - message: "My card ends in 9034. First, can you look up payment P-7002?"
    tag: request
    calls: {payment_status: {payment_id: "P-7002"}}
  - message: "Who was that paid to again?"
    tag: follow-up
    output: "Nordic Gym"
  - message: "I don't know them. Freeze my card."
    tag: earlier fact
    calls: {freeze_card: {last_four: "9034"}}
  - message: "Now open a dispute for that payment."
    tag: return
    calls: {dispute_payment: {payment_id: "P-7002"}}

- turns:
  - message: "Please send a replacement for card 2267, it's worn out."
    tag: request
    calls: {order_replacement: {last_four: "2267"}}
  - message: "Has payment P-3318 gone through?"
    tag: new subject
    calls: {payment_status: {payment_id: "P-3318"}}
  - message: "Update my email to r.osei@example.org"
    tag: new subject
    calls: {update_email: {email: "r.osei@example.org"}}

- turns:
  - message: "Someone stole my wallet! Freeze the card ending 6612!"
    tag: request
    calls: {freeze_card: {last_four: "6612"}}
  - message: "The one ending 0458 as well."
    tag: follow-up
    calls: {freeze_card: {last_four: "0458"}}
  - message: "Is my money still there? Check the checking balance."
    tag: new subject
    calls: {get_balance: {account: "checking*"}}
  - message: "OK. Order a replacement for 6612."
    tag: return
    calls: {order_replacement: {last_four: "6612"}}

- turns:
  - message: "I'd like to dispute payment P-8120, I was charged twice."
    tag: request
    calls: {dispute_payment: {payment_id: "P-8120"}}
  - message: "What's the status of P-8121?"
    tag: follow-up
    calls: {payment_status: {payment_id: "P-8121"}}
  - message: "Can you change my email address to lee@example.net?"
    tag: new subject
    calls: {update_email: {email: "lee@example.net"}}

- turns:
  - message: "Could we get fresh towels in room 214?"
    tag: request
    calls: {send_towels: {room: "214"}}
  - message: "And have it cleaned, please."
    tag: follow-up
    calls: {clean_room: {room: "214"}}
  - message: "What's on the menu today?"
    tag: new subject
    calls: {todays_menu: {}}

- turns:
  - message: "table for 4 at 19:30"
    tag: request
    calls: {reserve_table: {guests: 4, time: "19:30"}}
  - message: "what are you serving"
    tag: follow-up
    calls: {todays_menu: {}}
  - message: "late checkout for room 508"
    tag: new subject
    calls: {late_checkout: {room: "508"}}

- turns:
  - message: "How much is the bill for room 331?"
    tag: request
    calls: {room_bill: {room: "331"}}
  - message: "Can we check out late tomorrow?"
    tag: follow-up
    calls: {late_checkout: {room: "331"}}
  - message: "We need more towels too."
    tag: earlier fact
    calls: {send_towels: {room: "331"}}
  - message: "Lovely, thanks."
    tag: small talk

- turns:
  - message: "We have just come back from a very muddy walk round the lake with two children and a dog, and I'm afraid room 102 is in a bit of a state. Could someone clean it?"
    tag: request
    calls: {clean_room: {room: "102"}}
  - message: "After all that we're starving. Please reserve a table for 5 at 18:00."
    tag: new subject
    calls: {reserve_table: {guests: 5, time: "18:00"}}
  - message: "My parents in room 104 would like fresh towels."
    tag: return
    calls: {send_towels: {room: "104"}}

- turns:
  - message: "What is the restaurant serving today?"
    tag: request
    calls: {todays_menu: {}}
  - message: "Sounds good, reserve a table for 2 at 20:00."
    tag: follow-up
    calls: {reserve_table: {guests: 2, time: "20:00"}}
  - message: "What do I owe for room 417?"
    tag: new subject
    calls: {room_bill: {room: "417"}}

- turns:
  - message: "I need a late checkout, room 620."
    tag: request
    calls: {late_checkout: {room: "620"}}
  - message: "What's my bill so far?"
    tag: follow-up
    calls: {room_bill: {room: "620"}}
  - message: "Please have room 621 cleaned."
    tag: new subject
    calls: {clean_room: {room: "621"}}
  - message: "And the bill for 621?"
    tag: return
    calls: {room_bill: {room: "621"}}

- turns:
  - message: "Towels to room 735 please."
    tag: request
    calls: {send_towels: {room: "735"}}
  - message: "Can I get a late checkout?"
    tag: earlier fact
    calls: {late_checkout: {room: "735"}}
  - message: "Book a table for 3 at 12:30."
    tag: new subject
    calls: {reserve_table: {guests: 3, time: "12:30"}}

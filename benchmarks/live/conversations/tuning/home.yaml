- turns:
  - message: "Add milk to the shopping list."
    tag: request
    calls: {add_item: {item: "milk"}}
  - message: "Eggs too."
    tag: follow-up
    calls: {add_item: {item: "eggs"}}
  - message: "Turn off the kitchen lights."
    tag: new subject
    calls: {lights_off: {room: "kitchen"}}

- turns:
  - message: "What's on my calendar on Tuesday?"
    tag: request
    calls: {list_events: {day: "Tuesday"}}
  - message: "Add yoga on that day."
    tag: follow-up
    calls: {add_event: {title: "*yoga*", day: "Tuesday"}}
  - message: "Set the thermostat to 21."
    tag: new subject
    calls: {set_thermostat: {degrees: 21}}
  - message: "What do I have on Friday?"
    tag: return
    calls: {list_events: {day: "Friday"}}

- turns:
  - message: "It's freezing in here and the kids are complaining, can you put the heating up to 23 degrees?"
    tag: request
    calls: {set_thermostat: {degrees: 23}}
  - message: "What's on the shopping list?"
    tag: new subject
    calls: {read_list: {}}
  - message: "Put coffee on it."
    tag: follow-up
    calls: {add_item: {item: "coffee"}}

- turns:
  - message: "bedroom lights off"
    tag: request
    calls: {lights_off: {room: "bedroom"}}
  - message: "add piano lesson to my calendar on Saturday"
    tag: new subject
    calls: {add_event: {title: "*piano*", day: "Saturday"}}
  - message: "thanks"
    tag: small talk

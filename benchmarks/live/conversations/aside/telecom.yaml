- turns:
  - message: "Show me my bill for March."
    tag: request
    calls: {show_bill: {month: "March*"}}
  - message: "Pay it, please."
    tag: follow-up
    calls: {pay_bill: {month: "March*"}}
  - message: "Is there an outage in 90210?"
    tag: new subject
    calls: {check_outage: {postcode: "90210"}}

- turns:
  - message: "My internet is down. Any outage in 10115?"
    tag: request
    calls: {check_outage: {postcode: "10115"}}
  - message: "Could you restart my router anyway? The serial is RT-4471."
    tag: follow-up
    calls: {restart_router: {serial: "RT-4471"}}
  - message: "What does the Family plan include?"
    tag: new subject
    calls: {plan_details: {plan: "Family*"}}

- turns:
  - message: "Tell me about the Unlimited plan."
    tag: request
    calls: {plan_details: {plan: "Unlimited*"}}
  - message: "Sounds good, switch me to it."
    tag: follow-up
    calls: {switch_plan: {plan: "Unlimited*"}}
  - message: "How much is my bill for June?"
    tag: new subject
    calls: {show_bill: {month: "June*"}}

- turns:
  - message: "pay my january bill"
    tag: request
    calls: {pay_bill: {month: "January*"}}
  - message: "and february"
    tag: follow-up
    calls: {pay_bill: {month: "February*"}}
  - message: "restart router RT-0093"
    tag: new subject
    calls: {restart_router: {serial: "RT-0093"}}

- turns:
  - message: "Please restart my router, serial RT-8820."
    tag: request
    calls: {restart_router: {serial: "RT-8820"}}
  - message: "Still nothing. Is there an outage in 60614?"
    tag: follow-up
    calls: {check_outage: {postcode: "60614"}}
  - message: "I want to pay my bill for April."
    tag: new subject
    calls: {pay_bill: {month: "April*"}}

- turns:
  - message: "Move me to the Basic plan."
    tag: request
    calls: {switch_plan: {plan: "Basic*"}}
  - message: "What do I get on the Premium plan?"
    tag: follow-up
    calls: {plan_details: {plan: "Premium*"}}
  - message: "Can you check for outages in 30301?"
    tag: new subject
    calls: {check_outage: {postcode: "30301"}}

- turns:
  - message: "I was going through my bank statements last night and couldn't make sense of one of them, so could you tell me what my bill for October came to?"
    tag: request
    calls: {show_bill: {month: "October*"}}
  - message: "And what about November?"
    tag: follow-up
    calls: {show_bill: {month: "November*"}}
  - message: "That's more than I'd like, honestly. Please switch me to the Saver plan."
    tag: new subject
    calls: {switch_plan: {plan: "Saver*"}}

- turns:
  - message: "outage in 75001?"
    tag: request
    calls: {check_outage: {postcode: "75001"}}
  - message: "what about 75002"
    tag: follow-up
    calls: {check_outage: {postcode: "75002"}}
  - message: "show my bill for May"
    tag: new subject
    calls: {show_bill: {month: "May*"}}

- turns:
  - message: "How much data comes with the Student plan?"
    tag: request
    calls: {plan_details: {plan: "Student*"}}
  - message: "And the Traveller plan?"
    tag: follow-up
    calls: {plan_details: {plan: "Traveller*"}}
  - message: "My wifi keeps dropping, please restart router RT-6612."
    tag: new subject
    calls: {restart_router: {serial: "RT-6612"}}

- turns:
  - message: "I'd like to pay the bill for August."
    tag: request
    calls: {pay_bill: {month: "August*"}}
  - message: "Can I see September's bill?"
    tag: follow-up
    calls: {show_bill: {month: "September*"}}
  - message: "Upgrade me to the Business plan."
    tag: new subject
    calls: {switch_plan: {plan: "Business*"}}

- turns:
  - message: "Router RT-1550 has frozen again. Restart it."
    tag: request
    calls: {restart_router: {serial: "RT-1550"}}
  - message: "The one upstairs too, RT-1551."
    tag: follow-up
    calls: {restart_router: {serial: "RT-1551"}}
  - message: "What is the price of the Duo plan?"
    tag: new subject
    calls: {plan_details: {plan: "Duo*"}}

- turns:
  - message: "Switch my plan to Max, please."
    tag: request
    calls: {switch_plan: {plan: "Max*"}}
  - message: "Actually, change it to Lite instead."
    tag: follow-up
    calls: {switch_plan: {plan: "Lite*"}}
  - message: "Pay my December bill."
    tag: new subject
    calls: {pay_bill: {month: "December*"}}

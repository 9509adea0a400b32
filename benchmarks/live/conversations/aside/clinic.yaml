- turns:
  - message: "I'd like to see Dr. Amin on Wednesday."
    tag: request
    calls: {book_appointment: {doctor: "*Amin", day: "Wednesday"}}
  - message: "Please cancel my old appointment, AP-31."
    tag: follow-up
    calls: {cancel_appointment: {appointment_id: "AP-31"}}
  - message: "Is the result of test T-904 in?"
    tag: new subject
    calls: {test_result: {test_id: "T-904"}}

- turns:
  - message: "refill RX-2281"
    tag: request
    calls: {request_refill: {rx_number: "RX-2281"}}
  - message: "what is RX-2290 for"
    tag: follow-up
    calls: {prescription_details: {rx_number: "RX-2290"}}
  - message: "book me with Dr. Cole on Monday"
    tag: new subject
    calls: {book_appointment: {doctor: "*Cole", day: "Monday"}}
  - message: "refill RX-2290 as well"
    tag: return
    calls: {request_refill: {rx_number: "RX-2290"}}

- turns:
  - message: "What did my lab test T-118 show?"
    tag: request
    calls: {test_result: {test_id: "T-118"}}
  - message: "Email the report to sam@example.com."
    tag: follow-up
    calls: {email_report: {test_id: "T-118", email: "sam@example.com"}}
  - message: "How many refills are left on prescription RX-7745?"
    tag: new subject
    calls: {prescription_details: {rx_number: "RX-7745"}}
  - message: "Good to know, thanks."
    tag: small talk

- turns:
  - message: "Hello dear, I'm so sorry, but my daughter can't drive me this week after all and the buses are hopeless, so I shall have to cancel appointment AP-58. I was going to ask the doctor about my prescription, RX-3306."
    tag: request
    calls: {cancel_appointment: {appointment_id: "AP-58"}}
  - message: "Could I get a refill of that prescription without coming in?"
    tag: earlier fact
    calls: {request_refill: {rx_number: "RX-3306"}}
  - message: "And she says she can take me on Friday, so would you book me in with Dr. Hale then?"
    tag: return
    calls: {book_appointment: {doctor: "*Hale", day: "Friday"}}

- turns:
  - message: "Can you look up prescription RX-5019?"
    tag: request
    calls: {prescription_details: {rx_number: "RX-5019"}}
  - message: "I need a refill of it."
    tag: follow-up
    calls: {request_refill: {rx_number: "RX-5019"}}
  - message: "Cancel appointment AP-12."
    tag: new subject
    calls: {cancel_appointment: {appointment_id: "AP-12"}}

- turns:
  - message: "Send the report for test T-640 to joy@example.org please."
    tag: request
    calls: {email_report: {test_id: "T-640", email: "joy@example.org"}}
  - message: "What was the result of T-641?"
    tag: follow-up
    calls: {test_result: {test_id: "T-641"}}
  - message: "I want an appointment with Dr. Ruiz on Thursday."
    tag: new subject
    calls: {book_appointment: {doctor: "*Ruiz", day: "Thursday"}}
  - message: "What time is that at?"
    tag: follow-up
    output: "10:15"

- turns:
  - message: "Book Dr. Wu for Tuesday."
    tag: request
    calls: {book_appointment: {doctor: "*Wu", day: "Tuesday"}}
  - message: "My prescription RX-8804 has run out, I need more."
    tag: new subject
    calls: {request_refill: {rx_number: "RX-8804"}}
  - message: "Did blood test T-275 come back?"
    tag: new subject
    calls: {test_result: {test_id: "T-275"}}

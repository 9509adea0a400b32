- turns:
  - message: "Interview Maria Lopez on Monday."
    tag: request
    calls: {get_application: {candidate: "Maria Lopez"}, schedule_interview: {candidate: "Maria Lopez", day: "Monday"}}
  - message: "Next is Tom Becker, on Thursday."
    tag: new subject
    calls: {get_application: {candidate: "Tom Becker"}, schedule_interview: {candidate: "Tom Becker", day: "Thursday"}}
  - message: "And Aiko Sato on the same day."
    tag: follow-up
    calls: {get_application: {candidate: "Aiko Sato"}, schedule_interview: {candidate: "Aiko Sato", day: "Thursday"}}

- turns:
  - message: "The team was really impressed by the portfolio that Femi Ade sent in, so let's bring him in on Friday if we can."
    tag: request
    calls: {get_application: {candidate: "Femi Ade"}, schedule_interview: {candidate: "Femi Ade", day: "Friday"}}
  - message: "Please set up an interview with Nora Lind for Tuesday."
    tag: new subject
    calls: {get_application: {candidate: "Nora Lind"}, schedule_interview: {candidate: "Nora Lind", day: "Tuesday"}}

- turns:
  - message: "candidate: Ivan Petrov, day: Wednesday"
    tag: request
    calls: {get_application: {candidate: "Ivan Petrov"}, schedule_interview: {candidate: "Ivan Petrov", day: "Wednesday"}}
  - message: "candidate: Zoe Hart, day: Friday"
    tag: new subject
    calls: {get_application: {candidate: "Zoe Hart"}, schedule_interview: {candidate: "Zoe Hart", day: "Friday"}}
  - message: "candidate: Li Wei, day: Monday"
    tag: new subject
    calls: {get_application: {candidate: "Li Wei"}, schedule_interview: {candidate: "Li Wei", day: "Monday"}}

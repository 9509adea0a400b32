- turns:
  - message: "I'm locked out. Username jpatel."
    tag: request
    calls: {unlock_account: {username: "jpatel"}}
  - message: "I've forgotten the password too, can you reset it?"
    tag: follow-up
    calls: {reset_password: {username: "jpatel"}}
  - message: "Is Slack down right now?"
    tag: new subject
    calls: {service_status: {application: "Slack"}}

- turns:
  - message: "Is laptop LT-2291 still under warranty?"
    tag: request
    calls: {check_warranty: {asset_tag: "LT-2291"}}
  - message: "Great, book a repair for it, the screen flickers."
    tag: follow-up
    calls: {book_repair: {asset_tag: "LT-2291"}}
  - message: "I also need a Figma licence. I'm mgarcia."
    tag: new subject
    calls: {grant_licence: {username: "mgarcia", application: "Figma"}}
  - message: "And reset my password please."
    tag: earlier fact
    calls: {reset_password: {username: "mgarcia"}}

- turns:
  - message: "is jira down"
    tag: request
    calls: {service_status: {application: "jira"}}
  - message: "confluence?"
    tag: follow-up
    calls: {service_status: {application: "confluence"}}
  - message: "printer PR-0087 is jammed, needs a repair"
    tag: new subject
    calls: {book_repair: {asset_tag: "PR-0087"}}

- turns:
  - message: "Hello, our new starter began this morning and nobody set anything up for her, which is a bit embarrassing. Her username is tnguyen and she needs a licence for Photoshop."
    tag: request
    calls: {grant_licence: {username: "tnguyen", application: "Photoshop"}}
  - message: "Thanks. She has now typed the wrong password five times and is locked out. Could you unlock her account?"
    tag: earlier fact
    calls: {unlock_account: {username: "tnguyen"}}
  - message: "One last thing, she'll need a licence for Zoom too."
    tag: return
    calls: {grant_licence: {username: "tnguyen", application: "Zoom"}}
  - message: "You've been a great help."
    tag: small talk

- turns:
  - message: "Reset the password for user obrown."
    tag: request
    calls: {reset_password: {username: "obrown"}}
  - message: "How long is the link valid?"
    tag: follow-up
    output: "30"
  - message: "Check the warranty on monitor MN-4410."
    tag: new subject
    calls: {check_warranty: {asset_tag: "MN-4410"}}

- turns:
  - message: "My keyboard is dead. Please book a repair for LT-7305."
    tag: request
    calls: {book_repair: {asset_tag: "LT-7305"}}
  - message: "Unlock the account of skim."
    tag: new subject
    calls: {unlock_account: {username: "skim"}}
  - message: "Is my old laptop LT-1002 covered by the warranty?"
    tag: return
    calls: {check_warranty: {asset_tag: "LT-1002"}}

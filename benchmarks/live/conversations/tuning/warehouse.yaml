- turns:
  - message: "Send item BX-120 to Porto."
    tag: request
    output: "Porto"
    calls: {find_item: {sku: "BX-120"}, ship_item: {sku: "BX-120", city: "Porto"}}
  - message: "Now send LAMP-7 to the same city."
    tag: follow-up
    output: "Porto"
    calls: {find_item: {sku: "LAMP-7"}, ship_item: {sku: "LAMP-7", city: "Porto"}}
  - message: "CH-44 to Oslo"
    tag: new subject
    output: "Oslo"
    calls: {find_item: {sku: "CH-44"}, ship_item: {sku: "CH-44", city: "Oslo"}}

- turns:
  - message: "A customer in Leeds has been waiting for ages and is getting rather cross, so please get one DESK-3 out to them today."
    tag: request
    output: "Leeds"
    calls: {find_item: {sku: "DESK-3"}, ship_item: {sku: "DESK-3", city: "Leeds"}}
  - message: "Next, ship RUG-19 to Ghent."
    tag: new subject
    output: "Ghent"
    calls: {find_item: {sku: "RUG-19"}, ship_item: {sku: "RUG-19", city: "Ghent"}}

- turns:
  - message: "Ship MUG-2 to Turin."
    tag: request
    output: "Turin"
    calls: {find_item: {sku: "MUG-2"}, ship_item: {sku: "MUG-2", city: "Turin"}}
  - message: "Ship PEN-81 to Graz."
    tag: new subject
    output: "Graz"
    calls: {find_item: {sku: "PEN-81"}, ship_item: {sku: "PEN-81", city: "Graz"}}
  - message: "We need FAN-5 in Malaga."
    tag: new subject
    output: "Malaga"
    calls: {find_item: {sku: "FAN-5"}, ship_item: {sku: "FAN-5", city: "Malaga"}}

- turns:
  - message: "order: TV-55, destination Lyon"
    tag: request
    output: "Lyon"
    calls: {find_item: {sku: "TV-55"}, ship_item: {sku: "TV-55", city: "Lyon"}}
  - message: "order: CAB-9, destination Bonn"
    tag: new subject
    output: "Bonn"
    calls: {find_item: {sku: "CAB-9"}, ship_item: {sku: "CAB-9", city: "Bonn"}}

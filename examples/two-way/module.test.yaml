cases:
  - name: what is written in the east arrives under its prefix
    config: east-to-west.yaml
    input: [{topic: orders.eu, value: a}]
    expect: {records: [{topic: east.orders.eu, value: a}]}
  - name: and so does what is written in the west
    config: west-to-east.yaml
    input: [{topic: orders.eu, value: b}]
    expect: {records: [{topic: west.orders.eu, value: b}]}

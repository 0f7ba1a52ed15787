config: router.yaml
cases:
  - name: a row becomes its event
    input:
      - {value: {after: {id: e1, type: order, ref: "7", body: '{"n":1}'}}}
    expect:
      records:
        - {topic: outbox.order, key: "7", headers: {id: e1}, value: '{"n":1}'}

  - name: cleaning up the table makes no event
    input:
      - {value: {before: {id: e1}, after: null}}
      - {key: e1, value: null}
    expect:
      discards: 2

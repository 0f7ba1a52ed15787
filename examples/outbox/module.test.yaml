config: router.yaml
cases:
  - name: a row becomes its event, with Connect's wrapper or without
    input:
      - {value: {before: null, after: {id: e1, type: order, ref: "7", body: '{"n":1}'}, op: c}}
      - {value: {schema: {type: struct}, payload: {before: null, after: {id: e2, type: order, ref: "8", body: '{"n":2}'}, op: r}}}
    expect:
      records:
        - {topic: outbox.order, key: "7", headers: {id: e1}, value: '{"n":1}'}
        - {topic: outbox.order, key: "8", headers: {id: e2}, value: '{"n":2}'}

  - name: updating or cleaning up the table makes no event
    input:
      - {value: {before: null, after: {id: e1, type: order, ref: "7", body: '{"n":1}'}, op: u}}
      - {value: {before: {id: e1}, after: null, op: d}}
      - {key: e1, value: null}
      - {value: {op: t}}
    expect:
      discards: 4

  - name: a row that was taken out of its change event stops the router
    input: [{value: {id: e1, type: order, ref: "7", body: '{"n":1}'}}]
    expect:
      error: it matches no case

  - name: a row with other columns stops the router
    input: [{value: {after: {id: e1, aggregatetype: order}, op: c}}]
    expect:
      error: there is no field `type`

  - name: an insert without its row stops the router
    input: [{value: {before: {id: e1}, after: null, op: c}}]
    expect:
      error: it matches no case

  - name: a row that only has a column named op stops the router
    input: [{value: {id: e1, op: t}}]
    expect:
      error: it matches no case

config: router.yaml
cases:
  - name: a new row becomes its event
    input:
      - value:
          op: c
          source: {}
          after: {id: e1, aggregatetype: order, aggregateid: "7", type: OrderCreated, payload: '{"total":1.10}'}
    expect:
      records: [{topic: outbox.event.order, key: "7", headers: {id: e1}, value: '{"total":1.10}'}]

  - name: updating or cleaning up the table makes no event
    input:
      - {value: {op: u, source: {}, after: {id: e1}}}
      - {value: {op: d, source: {}, before: {id: e1}}}
      - {key: e1, value: null}
      - {value: {op: t, source: {}}}
    expect:
      discards: 4

  - name: a row with other columns stops the router
    input: [{value: {op: c, source: {}, after: {id: e1, kind: order}}}]
    expect:
      error: there is no field `aggregatetype`

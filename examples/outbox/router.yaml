input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [db.outbox]
    group: outbox
modules:
  - name: inserts
    use: builtin:switch
    config:
      cases: [{when: value.after != null}]
      otherwise: discard
      tombstones: discard
  - use: builtin:map
    config:
      topic: '"outbox." + value.after.type'
      key: value.after.ref
      headers: {id: value.after.id}
      value: value.after.body
output:
  kafka:
    allowed_topics: ['outbox\..+']
    unknown_topic: create

input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [db.outboxevent]
    group: debezium-outbox
modules:
  - use: builtin:debezium
    config: {deletes: discard, add_fields: [op]}
  - name: no-updates
    use: builtin:switch
    config:
      format: connect
      cases: [{when: value.?__op.orValue("") != "u"}]
      otherwise: discard
  - use: builtin:map
    config:
      format: connect
      topic: '"outbox.event." + value.aggregatetype'
      key: value.aggregateid
      headers: {id: value.id}
      value: value.payload
output:
  kafka:
    allowed_topics: ['outbox\.event\..+']
    unknown_topic: create

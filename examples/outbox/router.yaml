input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [db.outbox]
    group: outbox
modules:
  - name: unwrap
    use: builtin:map
    config:
      when: '"schema" in value && value.exists(name, name == "payload" && value[name] != null)'
      value: value.payload
  # There is no dead-letter topic, so a record of any other shape stops the router.
  - name: change-events-only
    use: builtin:switch
    config:
      cases:
        - when: value.after != null && value.?op.orValue("c") in ["c", "r", "u"]
        - when: value.before != null && value.after == null && value.?op.orValue("d") == "d"
        - when: >-
            value.op in ["d", "t"] && value.?after.orValue(null) == null &&
            value.all(name, name in ["before", "after", "source", "transaction", "op", "ts_ms", "ts_us", "ts_ns"])
      otherwise: dead_letter
      tombstones: discard
  - name: inserts
    use: builtin:switch
    config:
      cases: [{when: 'value.after != null && value.?op.orValue("c") != "u"'}]
      otherwise: discard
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

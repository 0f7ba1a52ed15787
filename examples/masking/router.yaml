input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [db.people]
modules:
  # There is no dead-letter topic, so a record of any other shape stops the router.
  - name: change-events-only
    use: builtin:switch
    config:
      cases:
        - when: >-
            value.all(name, name in ["before", "after", "source", "transaction", "op", "ts_ms", "ts_us", "ts_ns"]) &&
            value.?source.orValue({}).all(name, name != "query" || value.source[name] == null)
        - when: >-
            value.all(name, name in ["schema", "payload"]) &&
            value.payload.all(name, name in ["before", "after", "source", "transaction", "op", "ts_ms", "ts_us", "ts_ns"]) &&
            value.payload.?source.orValue({}).all(name, name != "query" || value.payload.source[name] == null)
      otherwise: dead_letter
      tombstones: keep
  - name: mask
    use: builtin:map
    config:
      when: '!("payload" in value)'
      replace:
        ?before.ssn: sha256("${SALT:-change me}" + current)
        ?after.ssn: sha256("${SALT:-change me}" + current)
        ?before.?notes: '""'
        ?after.?notes: '""'
  - name: mask-wrapped
    use: builtin:map
    config:
      when: '"payload" in value'
      replace:
        payload.?before.ssn: sha256("${SALT:-change me}" + current)
        payload.?after.ssn: sha256("${SALT:-change me}" + current)
        payload.?before.?notes: '""'
        payload.?after.?notes: '""'
output:
  kafka:
    topic: people-masked

input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [db.people]
modules:
  - use: builtin:map
    config:
      set:
        before.ssn: 'value.before.ssn == null ? null : sha256("${SALT:-change me}" + value.before.ssn)'
        after.ssn: 'value.after.ssn == null ? null : sha256("${SALT:-change me}" + value.after.ssn)'
      remove: [before.notes, after.notes]
output:
  kafka:
    topic: people-masked

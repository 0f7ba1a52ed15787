input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [db.people]
modules:
  - use: builtin:map
    config:
      set:
        before.ssn: sha256("${SALT:-change me}" + value.before.ssn)
        after.ssn: sha256("${SALT:-change me}" + value.after.ssn)
      remove: [before.notes, after.notes]
output:
  kafka:
    topic: people-masked

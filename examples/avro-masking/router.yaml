input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [payments]
modules:
  # There is no dead-letter topic, so a record without an amount stops the router.
  - name: payments-only
    use: builtin:switch
    config:
      format: avro
      cases: [{when: value.amount != null}]
      otherwise: dead_letter
  - use: builtin:switch
    config:
      format: avro
      cases: [{when: value.amount >= 100}]
      otherwise: discard
  - use: builtin:map
    config:
      format: avro
      replace:
        payer.email: sha256("${SALT:-change me}" + current)
        cards[*].number: '"***"'
output:
  kafka:
    topic: payments-masked
schema_registry:
  url: ${SCHEMA_REGISTRY:-http://localhost:8081}

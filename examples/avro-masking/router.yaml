input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [payments]
modules:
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

input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [payments]
    group: payments-to-staging
modules:
  # There is no dead-letter topic, so a record without these fields stops the router.
  - use: builtin:map
    config:
      format: avro
      replace:
        payer.email: sha256("${SALT:-change me}" + current)
        cards[*].number: '"***"'
output:
  kafka:
    brokers: ${STAGING_BROKERS:-localhost:9192}
    topic: '{topic}'
    unknown_topic: create
    copy_topic_config: true
    schema_registry:
      url: ${STAGING_SCHEMA_REGISTRY:-http://localhost:8181}
      copy: [value]
schema_registry:
  url: ${SCHEMA_REGISTRY:-http://localhost:8081}

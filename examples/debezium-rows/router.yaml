input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [db.invoices]
modules:
  - use: builtin:debezium
    config:
      key: id
      add_fields: [op]
      times: iso
      output_format: json
  - use: builtin:map
    config:
      replace:
        email: hmac_sha256("${MASK_KEY:-change me}", current)
      remove: [scan]
output:
  kafka:
    topic: invoices

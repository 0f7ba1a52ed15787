input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [orders-raw]
modules:
  - use: builtin:validate
    config:
      schema: ${file:order.schema.json}
      rules:
        - {check: value.paid <= value.total, message: more was paid than the total}
      invalid: {to: orders-quarantine}
output:
  kafka:
    topic: orders-checked

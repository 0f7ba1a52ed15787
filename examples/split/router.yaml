input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [orders]
modules:
  - use: builtin:map
    config:
      when: value != null
      for_each: value.items
      value: item
output:
  kafka:
    topic: order-items

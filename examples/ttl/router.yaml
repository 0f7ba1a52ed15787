input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [quotes]
modules:
  - use: builtin:ttl
    config: {default: 3600}
  - use: builtin:stats
output:
  kafka:
    topic: quotes-fresh
dead_letter:
  topic: quotes-expired

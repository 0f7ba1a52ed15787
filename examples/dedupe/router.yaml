input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [events]
modules:
  - use: builtin:dedupe
    config: {id: value.event_id, within: 1h}
output:
  kafka:
    topic: events-unique
delivery: exactly_once

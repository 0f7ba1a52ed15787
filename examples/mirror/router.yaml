input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic_pattern: 'orders\..+'
    group: mirror
modules:
  - use: builtin:map
    config: {topic: topic}
output:
  kafka:
    brokers: ${MIRROR_BROKERS:-localhost:9192}
    unknown_topic: create

input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic_pattern: 'orders\..+'
    group: mirror
output:
  kafka:
    brokers: ${MIRROR_BROKERS:-localhost:9192}
    topic: '{topic}'
    compression: preserve
    unknown_topic: create
    copy_topic_config: true

input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [app]
    group: log-router
modules:
  - use: builtin:fields
    config:
      add_prefix: logs
      partition_key_key: host
      exclude_topic_key: true
      exclude_fields: [user.password]
      headers_from_record: {level: $.log.level}
      time_source: record
      time_format: "%d/%b/%Y:%H:%M:%S %z"
      tag_key: tag
output:
  kafka:
    partitioner: murmur2
    allowed_topics: ['logs\..+']
    unknown_topic: create
dead_letter:
  topic: app-dlq

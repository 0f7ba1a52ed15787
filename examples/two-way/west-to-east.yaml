input:
  kafka:
    brokers: ${WEST_BROKERS:-localhost:9192}
    # It does not match `east.orders.eu`, which came from the other side.
    topic_pattern: 'orders\..+'
    group: west-to-east
output:
  kafka:
    brokers: ${EAST_BROKERS:-localhost:9092}
    topic: 'west.{topic}'
    unknown_topic: create
    copy_topic_config: true

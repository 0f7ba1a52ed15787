input:
  kafka:
    brokers: ${EAST_BROKERS:-localhost:9092}
    # It does not match `west.orders.eu`, which came from the other side.
    topic_pattern: 'orders\..+'
    group: east-to-west
output:
  kafka:
    brokers: ${WEST_BROKERS:-localhost:9192}
    topic: 'east.{topic}'
    unknown_topic: create
    copy_topic_config: true

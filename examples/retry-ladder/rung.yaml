input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: ['orders-retry-${DELAY}']
    delay: ${DELAY}
output:
  kafka:
    topic: orders

input:
  kafka: {brokers: localhost:9092, topics: [orders], max_rate: 0}
#| error: router.yaml:2: `input.kafka.max_rate`: 0 is out of range
#|   help: use a positive number, not too large

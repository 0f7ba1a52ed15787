input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [trades]
modules:
  - use: module.wasm
output:
  kafka:
    topic: trades-nyse
# Without this, a record that fails stops the router.
# dead_letter:
#   topic: trades-dlq

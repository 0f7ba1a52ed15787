input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [trades]
modules:
  - use: module.wasm
output:
  kafka:
    topic: trades-nyse

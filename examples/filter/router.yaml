input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [trades]
modules:
  - use: ../../target/modules/filter.wasm
output:
  kafka:
    topic: trades-nyse

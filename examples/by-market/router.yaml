input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [trades]
    group: trades-by-market
modules:
  - use: module.wasm
    config:
      topics:
        nyse: trades-nyse
        nasdaq: trades-nasdaq
dead_letter:
  topic: trades-dlq

input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [trades]
modules:
  - use: builtin:switch
    config:
      cases:
        - when: value.marketid == "nyse" && value.price > 100
      otherwise: discard
output:
  kafka:
    topic: trades-nyse

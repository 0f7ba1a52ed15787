input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [trades]
    group: trades-by-market
modules:
  - use: builtin:switch
    config:
      cases:
        - {when: value.marketid == "nyse", to: trades-nyse}
        - {when: value.marketid == "nasdaq", to: trades-nasdaq}
      otherwise: dead_letter
dead_letter:
  topic: trades-dlq

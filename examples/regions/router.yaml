input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [customers]
    group: customers-by-region
modules:
  - use: builtin:switch
    config:
      cases:
        - {when: headers.region == "eu", to: "eu:customers"}
        - {when: headers.region == "us", to: "us:customers"}
      otherwise: dead_letter
      tombstones: evaluate
outputs:
  eu:
    brokers: ${EU_BROKERS:-localhost:9192}
    unknown_topic: create
    copy_topic_config: true
  us:
    brokers: ${US_BROKERS:-localhost:9292}
    unknown_topic: create
    copy_topic_config: true
dead_letter:
  topic: customers-dlq

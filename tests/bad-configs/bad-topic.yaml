input:
  kafka:
    brokers: b:1
    topics:
      - good
      - not good
#| error: router.yaml:6: `input.kafka.topics[1]`: "not good" is not a topic name; use 1 to 249 letters, digits, `.`, `_` or `-`

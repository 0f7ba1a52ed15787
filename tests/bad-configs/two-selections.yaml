input:
  kafka: {brokers: "b:1", topics: [a], topic_pattern: "a.*"}
#| error: router.yaml:2: `topics`, `topic_pattern` and `partitions` exclude each other
#|   help: keep one of them

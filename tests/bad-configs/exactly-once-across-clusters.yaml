input:
  kafka: {brokers: a:1, topics: [t], group: g}
output:
  kafka: {brokers: b:1, topic: t}
delivery: exactly_once
#| error: router.yaml:5: `exactly_once` cannot cross clusters: the offsets commit in the copies' transaction, which one cluster holds
#|   help: use `at_least_once`, or remove `output.kafka.brokers` if it is the same cluster

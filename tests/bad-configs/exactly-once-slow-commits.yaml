input:
  kafka: {brokers: 127.0.0.1:1, topics: [t], group: g, commit_interval: 30s}
delivery: exactly_once
#| error: `commit_interval` is over half of a transaction's time-out (10s)
#|   help: shorten it, or raise the property `transaction.timeout.ms`

input:
  kafka: {brokers: "b:1", topic_pattern: "trades.*", group: g}
output:
  kafka: {topic: trades-nyse}
#| error: router.yaml:4: the router reads `trades-nyse`, so writing to it would make a loop
#|   help: write to another topic, narrow the input, or set `output.kafka.allow_loops: true`

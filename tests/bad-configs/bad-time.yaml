input:
  kafka: {brokers: "b:1", topics: [a], start: yesterday}
#| error: router.yaml:2: `input.kafka.start`: `yesterday` is not an RFC 3339 time; write it like `2026-01-31T09:30:00Z`, or use `earliest` or `latest`

input:
  kafka:
    brokers: a:1
    topics: [t]
    sasl: {mechanism: PLAIN, username: router, password: hun,ter2}
#| error: router.yaml:5: `input.kafka.sasl` has a key with no value
#|   help: put a space after each `:`, and quotes around a secret

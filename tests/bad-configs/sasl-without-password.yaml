input:
  kafka:
    brokers: a:1
    topics: [t]
    sasl: {mechanism: SCRAM-SHA-512, username: router}
#| error: router.yaml:5: SCRAM-SHA-512 needs a `username` and a `password`
#|   help: give both, the password best as a variable: "${PASSWORD}"

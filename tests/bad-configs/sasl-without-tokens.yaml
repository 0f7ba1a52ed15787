input:
  kafka:
    brokers: a:1
    topics: [t]
    sasl: {mechanism: OAUTHBEARER}
#| error: router.yaml:5: OAUTHBEARER needs one source of tokens
#|   help: give one of `oidc`, `token_file` and `token_command`, and no `username` or `password`

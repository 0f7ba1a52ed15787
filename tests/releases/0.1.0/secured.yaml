input:
  kafka:
    brokers: [one.example.com:9093, two.example.com:9093]
    topic_pattern: 'trades\..*'
    group: trade-router
    start: latest
    out_of_range: skip
    tls: true
    sasl:
      mechanism: OAUTHBEARER
      oidc: {token_url: 'https://id.example.com/token', client_id: router, client_secret: '${SECRET}', scope: kafka, audience: kafka}
      extensions: {logicalCluster: main}
output:
  kafka:
    topic: nyse
    partitioner: murmur2
    unknown_topic: create
    sasl: {mechanism: SCRAM-SHA-512, username: router, password: '${SECRET}'}
on_error: discard
delivery: exactly_once
instance_id: router-0
schema_registry:
  url: ['https://one.example.com', 'https://two.example.com']
  username: router
  password: ${SECRET}
  headers: {x-team: data}
  tls: true
admin: {listen: '127.0.0.1:9464'}

input:
  kafka:
    brokers: east.example.com:9093
    topic_pattern: 'orders\..+'
    group: mirror
    delay: 5m
    tls: true
tables:
  customers: {topic: customers, format: registry}
output:
  kafka:
    brokers: west.example.com:9093
    topic: 'east.{topic}'
    compression: preserve
    unknown_topic: create
    copy_topic_config: true
    schema_registry: {url: 'https://west.example.com', token: '${SECRET}', copy: [key, value]}
outputs:
  eu:
    brokers: eu.example.com:9093
    tls: true
    sasl: {mechanism: PLAIN, username: router, password: '${SECRET}'}
    schema_registry: {url: 'https://eu.example.com', copy: [value]}
schema_registry: {url: 'https://east.example.com'}
admin: {listen: '127.0.0.1:9464', token: '${SECRET}'}
telemetry:
  otlp: {endpoint: 'https://traces.example.com', sample: 0.01, headers: {x-team: data}, tls: true}

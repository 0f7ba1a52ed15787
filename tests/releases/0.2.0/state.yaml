input:
  kafka:
    brokers: ${KAFKA_BROKERS}
    topics: [state-of-0.2.0]
    group: state-of-0.2.0
modules:
  - use: builtin:dedupe
    config: {id: value.id, within: 10m}
  - use: builtin:rate_limit
    config: {id: value.tenant, records: 2, per: 10m}
output:
  stdout: {format: lines}

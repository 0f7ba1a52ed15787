input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [events]
modules:
  - use: builtin:switch
    config:
      cases:
        - {when: headers.type == "error", to: [alerts, audit], continue: true}
        - {when: has(headers.user), to: audit, continue: true}
        - {when: true}
      otherwise: keep
output:
  kafka:
    topic: archive

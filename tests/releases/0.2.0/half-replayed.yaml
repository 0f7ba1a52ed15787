input:
  kafka:
    brokers: ${KAFKA_BROKERS}
    topics: [replay-of-0.2.0]
    group: replay-of-0.2.0
modules:
  - use: builtin:switch
    config:
      cases: [{when: '${CONDITION:-true}'}]
      otherwise: dead_letter
output:
  kafka: {topic: replay-of-0.2.0-copy}
dead_letter: {topic: replay-of-0.2.0-dlq}

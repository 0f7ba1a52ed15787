input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [orders-failed]
    group: retry-ladder
modules:
  - name: next-rung
    use: builtin:switch
    config:
      cases:
        - {when: '!has(headers.retries)', to: orders-retry-1m}
        - {when: headers.retries == "1", to: orders-retry-10m}
      otherwise: dead_letter
  - name: stamp
    use: builtin:map
    config:
      # A delay counts from a record's timestamp, which must therefore be the time of its failure.
      timestamp: now()
      headers: {retries: 'string(int(headers.?retries.orValue("0")) + 1)'}
output:
  kafka:
    allowed_topics: ['orders-retry-.+']
dead_letter:
  topic: orders-dead

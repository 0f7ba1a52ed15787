input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [trades-dlq]
    group: replay
modules:
  - name: whole-only
    use: builtin:switch
    config:
      cases:
        - when: '!("router.omitted" in headers) && headers["router.destination"] != ""'
      otherwise: dead_letter
  - name: restore
    use: builtin:map
    config:
      topic: headers["router.destination"]
      timestamp: 'headers["router.source.timestamp"] == "" ? null : int(headers["router.source.timestamp"])'
output:
  kafka:
    partitioner: murmur2
    headers: {exclude: ['router\..*']}
dead_letter:
  topic: trades-unreplayable

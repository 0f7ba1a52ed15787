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
        - when: '"router.destination" in headers && !("router.omitted" in headers)'
      otherwise: dead_letter
  - name: restore
    use: builtin:map
    config:
      topic: >-
        headers["router.destination"] != "" && headers[?"router.module"].orValue("") == "" ? headers["router.destination"] :
        "router.origin.topic" in headers ? headers["router.origin.topic"] : headers["router.source.topic"]
      timestamp: >-
        [headers[?"router.origin.timestamp"].orValue(headers["router.source.timestamp"])]
        .map(text, text == "" ? null : int(text))[0]
output:
  kafka:
    partitioner: murmur2
    headers: {exclude: ['router\..*']}
dead_letter:
  topic: trades-unreplayable

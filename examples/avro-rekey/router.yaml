input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [rows]
modules:
  - use: builtin:rekey
    config:
      format: avro
      fields: {COL1: col1}
      remove_from_value: true
output:
  kafka:
    topic: rows-by-col1
    partitioner: murmur2
schema_registry:
  url: ${SCHEMA_REGISTRY:-http://localhost:8081}

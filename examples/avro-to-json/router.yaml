input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [rows]
modules:
  - use: builtin:map
    config: {format: avro, output_format: json}
output:
  stdout: {format: lines}
schema_registry:
  url: ${SCHEMA_REGISTRY:-http://localhost:8081}

input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [shipments]
modules:
  - use: builtin:switch
    config:
      format: registry
      cases:
        - {when: value.service == "EXPRESS", to: shipments-express}
        - {when: 'value.to.country in ["DE", "FR", "NL"]', to: shipments-eu}
      otherwise: keep
output:
  kafka:
    topic: shipments-other
schema_registry:
  url: ${SCHEMA_REGISTRY:-http://localhost:8081}

tables:
  customers: {topic: customers}
input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topics: [shop-orders]
modules:
  - use: builtin:map
    config:
      set:
        tier: 'lookup("customers", value.customer_id).?tier.orValue("unknown")'
  - use: builtin:switch
    config:
      cases:
        - {when: value.tier == "gold", to: shop-orders-gold}
      otherwise: keep
output:
  kafka:
    topic: shop-orders-enriched

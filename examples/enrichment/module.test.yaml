config: router.yaml
tables:
  customers:
    - {key: "7", value: {tier: gold}}
    - {key: "8", value: {tier: silver}}
cases:
  - name: each order gets its customer's tier, and gold ones have their own topic
    input: [{value: {customer_id: 7}}, {value: {customer_id: 8}}, {value: {customer_id: 9}}]
    expect:
      records:
        - {topic: shop-orders-gold, value: {customer_id: 7, tier: gold}}
        - {topic: shop-orders-enriched, value: {customer_id: 8, tier: silver}}
        - {topic: shop-orders-enriched, value: {customer_id: 9, tier: unknown}}

  - name: a change to a customer shows in the next order
    input:
      - {table: customers, key: "8", value: {tier: gold}}
      - {value: {customer_id: 8}}
    expect:
      records: [{topic: shop-orders-gold}]

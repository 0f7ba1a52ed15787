config: router.yaml
env: {SALT: s}
schemas:
  - id: 1
    text: >-
      {"type": "record", "name": "Payment", "fields": [
      {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}},
      {"name": "payer", "type": {"type": "record", "name": "Payer", "fields": [{"name": "email", "type": "string"}]}},
      {"name": "cards", "type": {"type": "array", "items":
      {"type": "record", "name": "Card", "fields": [{"name": "number", "type": "string"}]}}}]}
  - {id: 2, text: '{"type": "record", "name": "Payment", "fields": [{"name": "total", "type": "int"}]}'}
cases:
  - name: a payment without an amount stops the router
    input: [{value_schema: 2, value: {total: 1}}]
    expect:
      error: it matches no case

  - name: a large payment is masked, and a small one is discarded
    input:
      - {value_schema: 1, value: {amount: 120.50, payer: {email: a@example.com}, cards: [{number: "4111"}]}}
      - {value_schema: 1, value: {amount: 9.99, payer: {email: a@example.com}, cards: []}}
    expect:
      discards: 1
      records:
        - value_schema: 1
          value:
            amount: 120.50
            payer: {email: 9c6385b895c90bc284afd69d9630d8a3793c67eedd227f44867d516be11f4054}
            cards: [{number: "***"}]

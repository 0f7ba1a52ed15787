config: router.yaml
env: {SALT: s}
schemas:
  - id: 1
    text: >-
      {"type": "record", "name": "Payment", "fields": [
      {"name": "payer", "type": {"type": "record", "name": "Payer", "fields": [{"name": "email", "type": "string"}]}},
      {"name": "cards", "type": {"type": "array", "items":
      {"type": "record", "name": "Card", "fields": [{"name": "number", "type": "string"}]}}}]}
cases:
  - name: a payment is masked, and keeps its topic's name
    input: [{value_schema: 1, value: {payer: {email: a@example.com}, cards: [{number: "4111"}]}}]
    expect:
      records:
        - topic: payments
          value_schema: 1
          value:
            payer: {email: 9c6385b895c90bc284afd69d9630d8a3793c67eedd227f44867d516be11f4054}
            cards: [{number: "***"}]

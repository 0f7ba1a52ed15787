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
    input: [{value_base64: AAAAAAIC}]
    expect:
      error: it matches no case

  - name: a large payment is masked, and a small one is discarded
    input:
      # 120.50, from a@example.com, with the card 4111
      - {value_base64: AAAAAAEELxIaYUBleGFtcGxlLmNvbQIINDExMQA=}
      # 9.99, with no card
      - {value_base64: AAAAAAEEA+caYUBleGFtcGxlLmNvbQA=}
    expect:
      discards: 1
      records:
        - value_base64: AAAAAAEELxKAATljNjM4NWI4OTVjOTBiYzI4NGFmZDY5ZDk2MzBkOGEzNzkzYzY3ZWVkZDIyN2Y0NDg2N2Q1MTZiZTExZjQwNTQCBioqKgA=

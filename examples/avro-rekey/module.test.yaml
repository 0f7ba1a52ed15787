config: router.yaml
schemas:
  - id: 1
    text: >-
      {"type": "record", "name": "Row", "fields": [{"name": "col1", "type": ["null", "string"]},
      {"name": "col2", "type": "string"}, {"name": "col3", "type": "string"}]}
cases:
  - name: the field moves into the key, and both get a schema of their own
    input:
      # {"col1": "a1", "col2": "a", "col3": "test1"}, in schema 1
      - {value_base64: AAAAAAECBGExAmEKdGVzdDE=, timestamp: 1700000000847}
    expect:
      records:
        # {"COL1": "a1"} in schema 2, and {"col2": "a", "col3": "test1"} in schema 3
        - {key_base64: AAAAAAICBGEx, value_base64: AAAAAAMCYQp0ZXN0MQ==, timestamp: 1700000000847}

  - name: a null field gives a null key
    input: [{key: old, value_base64: AAAAAAEAAmEKdGVzdDE=}]
    expect:
      records: [{key: null}]

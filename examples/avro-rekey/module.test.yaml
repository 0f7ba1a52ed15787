config: router.yaml
schemas:
  - id: 1
    text: >-
      {"type": "record", "name": "Row", "fields": [{"name": "col1", "type": ["null", "string"]},
      {"name": "col2", "type": "string"}, {"name": "col3", "type": "string"}]}
cases:
  - name: the field moves into the key, and both get a schema of their own
    input:
      - {value_schema: 1, value: {col1: a1, col2: a, col3: test1}, timestamp: 1700000000847}
    expect:
      records:
        - key_schema: rows-by-col1-key
          key: {COL1: a1}
          value_schema: rows-by-col1-value
          value: {col2: a, col3: test1}
          timestamp: 1700000000847

  - name: a null field gives a null key
    input: [{key: old, value_schema: 1, value: {col1: null, col2: a, col3: test1}}]
    expect:
      records: [{key: null}]

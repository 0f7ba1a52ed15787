config: router.yaml
schemas:
  - id: 1
    text: >-
      {"type": "record", "name": "Row", "fields": [{"name": "col1", "type": ["null", "string"]},
      {"name": "col2", "type": "string"}, {"name": "col3", "type": "string"}]}
cases:
  - name: a union is its plain value
    input:
      - {value_schema: 1, value: {col1: a1, col2: a, col3: test1}}
      - {value_schema: 1, value: {col1: null, col2: a, col3: test1}}
    expect:
      records:
        - {value: '{"col1":"a1","col2":"a","col3":"test1"}'}
        - {value: '{"col1":null,"col2":"a","col3":"test1"}'}

cases:
  - name: only an object of just a schema and a payload is a wrapper
    modules: [{use: "builtin:map", config: {format: connect, output_format: json}}]
    input:
      - {value: {payload: AIA=, schema: {type: bytes, name: org.apache.kafka.connect.data.Decimal, parameters: {scale: "2"}}}}
      - {value: {schema: null, payload: {a: 1}}}
      - {value: {schema: {type: string, optional: true}, payload: null}}
      - {value: {schema: null, payload: 1, third: 2}}
      - {value: {schema: public, payload: 1}}
    expect:
      records:
        - {value: "1.28"}
        - {value: {a: 1}}
        - {value: "null"}
        - {value: {schema: null, payload: 1, third: 2}}
        - {value: {schema: public, payload: 1}}

  - name: a wrapper or a payload that cannot be read names its field
    modules: [{use: "builtin:switch", config: {format: connect, cases: [{when: value.a == 1}], otherwise: keep}}]
    input:
      - {value: {schema: {type: struct, fields: [{field: a, type: int}]}, payload: {a: 1}}}
      - {value: {schema: {type: struct, fields: [{field: a, type: bytes}]}, payload: {a: "no base64"}}}
    expect:
      dead_letters: [{error: "in `a`: it has a type that Connect does not"}, {error: "in `a`: the text is not base64"}]

  - name: a list of two types has no schema
    modules: [{use: "builtin:map", config: {output_format: connect}}]
    input: [{value: {a: [1, b]}}]
    expect:
      dead_letters: [{error: "in `a`: it holds both a number and text"}]

  - name: rekey wraps the key of a value that is wrapped
    modules: [{use: "builtin:rekey", config: {format: connect, fields: [id]}}]
    input:
      - {value: {schema: {type: struct, fields: [{field: id, type: int64}]}, payload: {id: 7}}}
      - {value: {id: 7}}
    expect:
      records:
        - key: {schema: {type: struct, optional: true, fields: [{field: id, type: int64, optional: true}]}, payload: {id: 7}}
        - key: {id: 7}

  - name: a column that Debezium did not read is not masked into data
    modules: [{use: "builtin:map", config: {format: connect, replace: {a: '"***"'}}}]
    input: [{value: {a: __debezium_unavailable_value}}, {value: {a: [__debezium_unavailable_value]}}, {value: {a: b}}]
    expect:
      records: [{value: {a: __debezium_unavailable_value}}, {value: {a: [__debezium_unavailable_value]}}, {value: {a: "***"}}]

  - name: a decimal's zeros are not all written out
    modules: [{use: "builtin:map", config: {format: connect, output_format: json}}]
    input: [{value: {payload: AQ==, schema: {type: bytes, name: org.apache.kafka.connect.data.Decimal, parameters: {scale: "20000"}}}}]
    expect:
      records: [{value: 1e-20000}]

schemas:
  - {id: 1, text: '{"type": "record", "name": "a.Row", "fields": [{"name": "id", "type": "long"}]}'}
  - {id: 2, format: JSON, text: '{"title": "Row", "required": ["id", "n"], "properties": {"id": {"type": "integer"}}}'}
  - {id: 3, subject: out-value, format: PROTOBUF, text: 'syntax = "proto3"; message Row { int64 id = 1; }'}
  - {id: 4, subject: a.Row, text: '{"type": "record", "name": "a.Row", "fields": [{"name": "id", "type": "int"}]}'}
  - {id: 5, subject: out-a.Row, format: JSON, text: "{}"}
  - {id: 6, subject: out-key, text: '"string"'}
cases:
  - name: one topic can hold every kind, and each is rewritten in its own schema
    modules: [{use: "builtin:map", config: {format: registry, set: {id: value.id + 1}}}]
    input:
      - {value_schema: 1, value: {id: 1}}
      - {value_schema: 2, value: {id: 1}}
      - {value_schema: 3, value: {id: 1}}
      - {value_schema: {id: 1, id_in: header}, value: {id: 0}}
      - {value_schema: {id: 2, id_in: header}, value: {id: 1}}
    expect:
      records:
        - {value_schema: 1, value: {id: 2}}
        - {value_schema: 2, value: {id: 2}}
        - {value_schema: 3, value: {id: 2}}
        - {value_schema: {id: 1, id_in: header}, value: {id: 1}}
        - {value_schema: {id: 2, id_in: header}, value: {id: 2}}

  - name: as an output format it writes the latest schema of the topic's subject
    modules: [{use: "builtin:map", config: {format: registry, output_format: registry, topic: '"out"'}}]
    input: [{value_schema: 1, value: {id: 1}}, {value_schema: {id: 2, id_in: header}, value: {id: 2}}]
    expect:
      records: [{value_schema: 3, value: {id: 1}}, {value_schema: 3, value: {id: 2}, headers: {}}]

  - name: the subject can be the record's name
    modules: [{use: "builtin:map", config: {format: registry, output_format: registry, subject_strategy: record}}]
    input: [{value_schema: 1, value: {id: 1}}, {value_schema: 2, value: {id: 1}}]
    expect:
      records: [{value_schema: 4, value: {id: 1}}]
      dead_letters: [{error: "register a schema as `Row`"}]

  - name: the subject can be the topic and a name that the config gives
    modules:
      - {use: "builtin:map", config: {output_format: registry, topic: '"out"', subject_strategy: topic_record, record_name: a.Row}}
    input: [{value: {id: 1}}]
    expect:
      records: [{value_schema: 5, value: {id: 1}}]

  - name: a key is read in its format, and only when an expression needs it
    modules:
      - use: builtin:switch
        config: {key_format: registry, cases: [{when: 'offset + 0 == 2 || key.id + 1 == 2'}], otherwise: discard}
    input:
      - {key_schema: {id: 3, id_in: header}, key: {id: 1}, value: null}
      - {key: junk, value: null}
      - {key: junk, value: null}
      - {value: null}
    expect:
      records: [{offset: 0}, {offset: 2}]
      dead_letters: [{offset: 1, error: reading the key}]
      discards: 1

  - name: a key is converted, for a tombstone too
    modules: [{use: "builtin:map", config: {key_format: registry, output_key_format: json}}]
    input: [{key_schema: {id: 1, id_in: header}, key: {id: 1}, value: null}]
    expect:
      records: [{key: '{"id":1}', value: null, headers: {}}]

  - name: a new key is written in the schema of the old one
    modules: [{use: "builtin:map", config: {key_format: registry, key: '{"id": key.id + 1}'}}]
    input: [{key_schema: 3, key: {id: 1}, value: x}]
    expect:
      records: [{key_schema: 3, key: {id: 2}}]

  - name: text is written in a schema where the config names the key's format
    modules: [{use: "builtin:map", config: {key: value.name, output_key_format: registry, topic: '"out"'}}]
    input: [{value: {name: a}}]
    expect:
      records: [{key_schema: 6, key: a}]

  - name: a key with no format of its own needs no schema
    modules: [{use: "builtin:map", config: {format: registry, key: value.id}}]
    input: [{value_schema: 3, value: {id: 7}}]
    expect:
      records: [{key: "7", value_schema: 3, value: {id: 7}}]

  - name: rekey registers a JSON Schema that no longer requires what it removed, under the record's name
    modules:
      - use: builtin:rekey
        config: {format: registry, fields: [id], remove_from_value: true, subject_strategy: record, key_subject_strategy: record}
    input: [{value_schema: 2, value: {id: 7, n: 1}}]
    expect:
      records: [{key_schema: RowKey, key: {id: 7}, value_schema: Row, value: {n: 1}}]

  - name: the wrong format says which is right
    modules: [{use: "builtin:map", config: {format: avro, output_format: json}}]
    input: [{value_schema: 3, value: {id: 1}}, {value: {id: 1}}]
    expect:
      dead_letters: [{error: "is PROTOBUF, and not Avro; use `registry`"}, {error: "use `format: json`"}]

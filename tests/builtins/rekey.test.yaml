cases:
  - name: one field is a string key, which decides the partition
    partitions: {test: 25}
    modules: [{use: "builtin:rekey", config: {fields: [user.id]}}]
    input: [{key: old, timestamp: 5, value: '{ "user": {"id": "mk-123456"} }'}]
    expect: {records: [{key: mk-123456, partition: 5, timestamp: 5, value: '{ "user": {"id": "mk-123456"} }'}]}

  - name: several fields are a JSON key, and can leave the value
    modules: [{use: "builtin:rekey", config: {fields: {B: b, A: x.a}, remove_from_value: true}}]
    input: [{value: '{"x":{"a":1.10,"c":0},"b":"z"}'}]
    expect: {records: [{key: '{"B":"z","A":1.10}', value: '{"x":{"c":0}}'}]}

  - name: a null field gives a null key, and a tombstone fails
    modules: [{use: "builtin:rekey", config: {fields: a}}]
    input: [{key: k, value: {a: null}}, {key: k, value: null}]
    expect: {records: [{key: null}], dead_letters: [{error: a tombstone has no fields}]}

  - name: or the other way round
    modules: [{use: "builtin:rekey", config: {fields: a, null_field: fail, tombstones: discard}}]
    input: [{key: k, value: {a: null}}, {key: k, value: null}]
    expect: {discards: 1, dead_letters: [{error: "`a` is null or missing"}]}

  - name: from the key, a tombstone is rekeyed and the value is not read
    modules: [{use: "builtin:rekey", config: {fields: id, from: key}}]
    input: [{key: {id: 7, shard: 1}, value: null}, {key: {id: 8}, value: not json}]
    expect: {records: [{key: "7", value: null}, {key: "8", value: not json}]}

  - name: one null among several fields does not lose the others
    modules: [{use: "builtin:rekey", config: {fields: [a, b], remove_from_value: true}}]
    input: [{value: {a: x, c: 1}}, {key: k, value: {c: 1}}]
    expect: {records: [{key: {a: x, b: null}, value: {c: 1}}, {key: null}]}

  - name: a field that the Avro schema lacks is no null
    schemas: [{id: 1, text: '{"type":"record","name":"A","fields":[{"name":"a","type":"int"}]}'}]
    modules: [{use: "builtin:rekey", config: {format: avro, fields: typo, key_format: string}}]
    input: [{value_base64: AAAAAAEC}]
    expect: {dead_letters: [{error: "has no field `typo`"}]}

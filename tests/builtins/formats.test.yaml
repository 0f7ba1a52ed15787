cases:
  - name: a MessagePack time sets the timestamp, and stays what it was
    modules: [{use: "builtin:map", config: {format: msgpack, timestamp: value.t, value: '[value.t]'}}]
    input: [{value_base64: gaF01v9lU/EA}, {value_base64: gaF01wBlU/EAAExLQA==}]
    expect: {records: [{timestamp: 1700000000000, value_base64: kdb/ZVPxAA==}, {timestamp: 1700000000005, value_base64: kdcAZVPxAABMS0A=}]}

  - name: bytes in a MessagePack string stay in one
    modules: [{use: "builtin:map", config: {format: msgpack, remove: n}}]
    input: [{value_base64: gqFzof+hbgE=}]
    expect: {records: [{value_base64: gaFzof8=}]}

  - name: a number that no double holds is not written as infinity
    modules: [{use: "builtin:map", config: {output_format: msgpack}}]
    input: [{value: '{"x":1e999}'}]
    expect: {dead_letters: [{error: "in `x`: a number would change"}]}

  - name: fields takes an Avro timestamp as a time
    schemas:
      - {id: 1, text: '{"type":"record","name":"T","fields":[{"name":"time","type":{"type":"long","logicalType":"timestamp-millis"}}]}'}
    modules: [{use: "builtin:fields", config: {format: avro, time_source: record}}]
    input: [{value_base64: AAAAAAGerav++WI=}]
    expect: {records: [{timestamp: 1700000000847}]}

  - name: a dotted name is a top-level field first, and else a path
    modules: [{use: "builtin:fields", config: {headers_from_record: {h: a.b}}}]
    input: [{value: {a.b: flat, a: {b: nested}}}, {value: {a: {b: nested}}}]
    expect: {records: [{headers: {h: flat}}, {headers: {h: nested}}]}

  - name: framed JSON stays framed in rekey
    modules: [{use: "builtin:rekey", config: {fields: a, remove_from_value: true}}]
    input: [{value_base64: AAAAAAl7ImEiOjEsImIiOjJ9}]
    expect: {records: [{key: "1", value_base64: AAAAAAl7ImIiOjJ9}]}

  - name: framed JSON stays framed in fields
    modules: [{use: "builtin:fields", config: {exclude_fields: a}}]
    input: [{value_base64: AAAAAAl7ImEiOjEsImIiOjJ9}]
    expect: {records: [{value_base64: AAAAAAl7ImIiOjJ9}]}

  - name: asking for JSON takes the frame off
    modules: [{use: "builtin:map", config: {output_format: json}}]
    input: [{value_base64: AAAAAAl7ImEiOjEsImIiOjJ9}]
    expect: {records: [{value: '{"a":1,"b":2}'}]}

  - name: Avro that looks like a JSON number is not read as one
    schemas:
      - {id: 1, text: '"int"'}
    modules: [{use: "builtin:map", config: {key: value}}]
    input: [{value_base64: AAAAAAEw}]
    expect: {dead_letters: [{error: "may need `format: registry`"}]}

  - name: a byte-order mark before LTSV is no part of it
    modules: [{use: "builtin:map", config: {format: ltsv, key: value.a}}]
    input: [{value_base64: 77u/YTox}]
    expect: {records: [{key: "1"}]}

  - name: a new key loses the header that named its schema, and edited JSON keeps its own
    modules: [{use: "builtin:map", config: {key: value.a, set: {a: 2}}}]
    input: [{key: old, value: {a: 1}, headers: {__key_schema_id: k, __value_schema_id: v}}]
    expect: {records: [{headers: {__value_schema_id: v}}]}

  - name: a value in another format loses that header, and the same key keeps its own
    modules: [{use: "builtin:map", config: {key: key, output_format: ltsv}}]
    input: [{key: old, value: {a: 1}, headers: {__key_schema_id: k, __value_schema_id: v}}]
    expect: {records: [{headers: {__key_schema_id: k}}]}

  - name: a key from a record's field loses that header too
    modules: [{use: "builtin:fields", config: {message_key_key: a}}]
    input: [{key: old, value: {a: 1}, headers: {__key_schema_id: k, __value_schema_id: v}}]
    expect: {records: [{headers: {__value_schema_id: v}}]}

  - name: a header equals its bytes, whether or not they are UTF-8
    modules: [{use: "builtin:switch", config: {cases: [{when: 'headers.id in [b"\x00\x01", b"\xfe"]'}], otherwise: discard}}]
    input: [{value: v, headers: [{key: id, value_base64: AAE=}]}, {value: v, headers: [{key: id, value_base64: /g==}]}, {value: v, headers: [{key: id, value_base64: /Q==}]}]
    expect: {records: [{value: v}, {value: v}], discards: 1}

  - name: a fraction with more digits than a double is not rounded into MessagePack
    modules: [{use: "builtin:map", config: {output_format: msgpack}}]
    input: [{value: '{"x":12345678901234567.89}'}]
    expect: {dead_letters: [{error: "in `x`: a number would change"}]}

  - name: a key equals the same bytes, whether or not they are UTF-8
    modules: [{use: "builtin:switch", config: {format: msgpack, cases: [{when: key == value.id}], otherwise: discard}}]
    input: [{key: ab, value_base64: gaJpZMQCYWI=}, {key_base64: Yf8=, value_base64: gaJpZMQCYf8=}, {key: ac, value_base64: gaJpZMQCYWI=}]
    expect: {records: [{key: ab}, {key_base64: Yf8=}], discards: 1}

  - name: an element of framed JSON does not claim its parent's schema
    modules: [{use: "builtin:map", config: {for_each: value.a, value: item}}]
    input: [{value_base64: AAAAAAF7ImEiOlt7Im4iOjF9XX0=}]
    expect: {records: [{value: '{"n":1}'}]}

  - name: a split sees the list that it removes, also through another path
    modules: [{use: "builtin:map", config: {for_each: value.o.a, set: {o.n: item}, replace: {o: '{"n": current.n, "of": size(current.a), "a": 0}'}, remove: o.a}}]
    input: [{value: {o: {a: [7, 8]}}}]
    expect: {records: [{value: {o: {n: 7, of: 2}}}, {value: {o: {n: 8, of: 2}}}]}

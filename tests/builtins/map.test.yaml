cases:
  - name: every part can be set, from the record as it arrived
    partitions: {t.1: 25}
    modules:
      - use: builtin:map
        config:
          topic: '"t." + string(value.n)'
          key: value.id
          partition_by: '"mk-123456"'
          timestamp: timestamp("2023-11-14T22:13:20.847Z")
          value: '{"z": key, "a": value.price}'
          headers: {n: value.n, gone: null, kept: value.?absent}
          set: {added: partition}
    input: [{key: k, partition: 2, headers: {gone: x, kept: y, n: old}, value: '{"n":1,"id":{"b":1,"a":2},"price":1.10}'}]
    expect:
      records:
        - topic: t.1
          partition: 5
          timestamp: 1700000000847
          key: '{"b":1,"a":2}'
          value: '{"z":"k","a":1.10,"added":2}'
          headers: [{key: kept, value: y}, {key: n, value: "1"}]

  - name: what nothing changes keeps its bytes
    modules: [{use: "builtin:map", config: {when: key != "skip", set: {a.b: value.a.c}, remove: [x.y]}}]
    input: [{value: '{ "a": null }'}, {value: null}, {key: skip, value: not json}]
    expect: {records: [{value: '{ "a": null }'}, {value: null}, {value: not json}]}

  - name: an optional field of null is missing
    modules: [{use: "builtin:map", config: {key: 'value.?a.?b.orValue("none")', headers: {h: 'value.?a[?0]'}}}]
    input: [{value: {a: null}}, {value: null}]
    expect: {records: [{key: none, headers: {}}, {key: none, value: null, headers: {}}]}

  - name: null clears
    modules: [{use: "builtin:map", config: {key: null, value: "value.deleted ? null : value"}}]
    input: [{key: k, value: {deleted: true}}]
    expect: {records: [{key: null, value: null}]}

  - name: a missing field fails the record
    modules: [{use: "builtin:map", config: {key: value.id}}]
    input: [{value: {}}]
    expect: {dead_letters: [{error: "key: there is no field `id`"}]}

  - name: each element is a copy, and no element is none
    modules: [{use: "builtin:map", config: {for_each: value.to, topic: item, set: {to: item}}}]
    input: [{value: {to: [a, b], n: 1}}, {value: {to: []}}, {value: {to: a}}]
    expect:
      records: [{topic: a, value: {to: a, n: 1}}, {topic: b, value: {to: b, n: 1}}]
      discards: 1
      dead_letters: [{error: "for_each: it gives text, and not a list"}]

  - name: MessagePack is rewritten as MessagePack
    modules: [{use: "builtin:map", config: {format: msgpack, set: {a: value.a + 1}}}]
    input: [{value_base64: gaFhAQ==}]
    expect: {records: [{value_base64: gaFhAg==}]}

  - name: Avro that no longer fits its schema takes the destination's
    schemas:
      - {id: 1, text: '{"type":"record","name":"A","fields":[{"name":"a","type":"int"},{"name":"b","type":"int"}]}'}
      - {id: 2, subject: out-value, text: '{"type":"record","name":"A","fields":[{"name":"a","type":"int"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, topic: key, remove: b}}]
    input: [{key: out, value_base64: AAAAAAECBA==}, {key: other, value_base64: AAAAAAECBA==}]
    expect:
      records: [{value_base64: AAAAAAIC}]
      dead_letters: [{error: "register a schema as `other-value`"}]

  - name: removing from a list does not move what is removed next
    modules: [{use: "builtin:map", config: {remove: ["p[0]", "p[1]", p.1]}}]
    input: [{value: {p: [a, b, kept]}}]
    expect: {records: [{value: {p: [kept]}}]}

  - name: a null element is no delete
    modules: [{use: "builtin:map", config: {for_each: value, value: item}}]
    input: [{value: [1, null]}]
    expect: {dead_letters: [{error: would delete its key}]}

  - name: a conversion writes text and null in the new format too
    modules: [{use: "builtin:map", config: {output_format: msgpack}}]
    input: [{value: '"hi"'}, {value: "null"}, {value: null}]
    expect: {records: [{value_base64: omhp}, {value_base64: wA==}, {value: null}]}

  - name: a removed Avro field gets its default only if the destination has no schema without it
    schemas:
      - {id: 1, text: '{"type":"record","name":"A","fields":[{"name":"a","type":"long"},{"name":"b","type":"int","default":1}]}'}
      - {id: 2, subject: out-value, text: '{"type":"record","name":"A","fields":[{"name":"a","type":["double","long"]}]}'}
      - {id: 3, text: '{"type":"record","name":"Sloppy","fields":[{"name":"a","type":"long","default":null}]}'}
    modules: [{use: "builtin:map", config: {format: avro, topic: key, remove: b}}]
    input: [{key: out, value_base64: AAAAAAECBA==}, {key: other, value_base64: AAAAAAECBA==}, {key: out, value_base64: AAAAAAMC}]
    expect: {records: [{value_base64: AAAAAAICAg==}, {value_base64: AAAAAAECAg==}, {value_base64: AAAAAAMC}]}

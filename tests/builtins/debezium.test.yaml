schemas:
  - id: 1
    text: >-
      {"type": "record", "name": "Envelope", "namespace": "db", "fields": [
      {"name": "before", "type": ["null", {"type": "record", "name": "Value", "fields": [
      {"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
      {"name": "due", "type": {"type": "int", "connect.name": "io.debezium.time.Date"}, "default": 0},
      {"name": "sent", "type": ["null", {"type": "long", "connect.name": "io.debezium.time.MicroTime"}], "default": null}]}]},
      {"name": "after", "type": ["null", "Value"]},
      {"name": "source", "type": {"type": "record", "name": "Source", "fields": [{"name": "ts_ms", "type": "long"}]}},
      {"name": "op", "type": "string"}]}
  - {id: 2, text: '{"type": "record", "name": "Key", "fields": [{"name": "id", "type": "int"}]}'}
  - id: 3
    format: PROTOBUF
    text: >-
      syntax = "proto3";
      message Envelope { message Value { int32 id = 1; } message Source {} Value after = 2; Source source = 3; string op = 4; }
cases:
  - name: an Avro row gets a schema of its own, with the added fields and its times as text
    modules:
      - {use: "builtin:map", config: {topic: '"rows"'}}
      - use: builtin:debezium
        config: {format: registry, deletes: rewrite, add_fields: [op, source.ts_ms], times: iso, key: id}
    input:
      - key_schema: 2
        key: {id: 7}
        value_schema: 1
        value: {before: {total: -1.50, due: -1, sent: -90000000001}, source: {ts_ms: 5}, op: d}
      - {key_schema: 2, key: {id: 7}, value: null}
    expect:
      records:
        - key: "7"
          value_schema: rows-value
          value: {total: -1.50, due: "1969-12-31", sent: "-25:00:00.000001", __op: d, __source_ts_ms: 5, __deleted: "true"}
      discards: 1

  - name: a Protobuf row is written as the nested message that it is
    modules: [{use: "builtin:debezium", config: {format: registry}}]
    input: [{value_schema: 3, value: {after: {id: 7}, source: {}, op: c}}]
    expect:
      records: [{value_schema: {id: 3, message: Envelope.Value}, value: {id: 7}}]

  - name: a tombstone is dropped only right after its delete
    modules: [{use: "builtin:debezium"}]
    input:
      - {key: a, value: {op: d, source: {}}}
      - {key: a, value: null}
      - {key: b, value: null}
      - {key: c, value: {op: d, source: {}}}
      - {key: d, value: null}
    expect:
      records: [{key: a, value: null}, {key: b, value: null}, {key: c, value: null}, {key: d, value: null}]
      discards: 1

  - name: a heartbeat passes, a message is dropped, and MongoDB's document is read from its text
    modules: [{use: "builtin:debezium", config: {key: id}}]
    input:
      - {key: {serverName: db}, value: {ts_ms: 1}}
      - {value: {op: m, source: {}, message: {}}}
      - {key: {id: a}, value: {op: c, source: {}, after: '{"_id": "a", "n": 1.10}'}}
    expect:
      records: [{key: {serverName: db}, value: {ts_ms: 1}}, {key: a, value: '{"_id":"a","n":1.10}'}]
      discards: 1

  - name: what cannot give the row that was asked for fails
    modules: [{use: "builtin:debezium", config: {key: id, add_fields: [table], times: iso}}]
    input:
      - {value: {op: x, source: {}}}
      - {value: {op: u, source: {}, after: null}}
      - {value: {op: c, source: {}, after: {}}}
      - {value: {op: c, source: {table: a}, after: {}}}
      - {key: {ID: 1}, value: null}
    expect:
      dead_letters:
        - error: none of Debezium's
        - error: "`after` is null, and not a row"
        - error: "the event has no field `table`"
        - error: "`times: iso` needs Avro or Connect's wrapper"
        - error: "the key has no field `id`; the nearest name seen is `ID`"

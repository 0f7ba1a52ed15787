schemas:
  - id: 1
    format: PROTOBUF
    text: &order |
      syntax = "proto3";
      package shop;
      import "confluent/meta.proto";
      import "confluent/type/decimal.proto";
      import "google/protobuf/timestamp.proto";
      import "google/type/money.proto";
      message Order {
        // As a registry writes a map.
        repeated CountsEntry counts = 1;
        message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }
        message Item { string sku = 1; }
        enum Side { BUY = 0; SELL = 1; }
        uint64 id = 2 [(confluent.field_meta) = {tags: ["PII"]}];
        repeated Item items = 3;
        oneof paid_by { string card = 4; string bank = 5; }
        optional int32 tip = 6;
        Side side = 7;
        confluent.type.Decimal total = 8;
        google.protobuf.Timestamp at = 9;
        google.type.Money fee = 10;
      }
  - {id: 2, subject: newer-value, format: PROTOBUF, text: 'syntax = "proto3"; message Order { uint64 id = 2; bool seen = 11; }'}
  - {id: 5, subject: ids-value, format: PROTOBUF, text: 'syntax = "proto3"; message Id { uint64 id = 1; }'}
  - {id: 6, format: PROTOBUF, text: 'syntax = "proto2"; message Strict { required uint64 id = 1; }'}
  - {id: 3, format: PROTOBUF, text: 'edition = "2023"; message A {}'}
  - {id: 4, format: PROTOBUF, text: "syntax = \"proto3\";\nmessage A { int32 a = ; }"}
cases:
  - name: every kind of field reads as the manual says
    modules: [{use: "builtin:map", config: {format: registry, output_format: json}}]
    input:
      - {value_schema: 1, value: {}}
      - value_schema: 1
        value: &full
          counts: {b: 0, a: 1}
          id: 18446744073709551615
          items: [{sku: a}]
          bank: ""
          tip: 0
          side: 7
          total: 12345678901234567890.10
          at: "1969-12-31T23:59:59.500Z"
          fee: {currency_code: EUR, units: 1, nanos: 0}
    expect:
      records: [{value: '{"counts":{},"id":0,"items":[],"side":"BUY"}'}, {value: *full}]

  - name: a field with presence is missing when it is not set, and one without has its default
    modules:
      - use: builtin:switch
        config: {format: protobuf, cases: [{when: '!has(value.tip) && value.id == 0 && value.side == "BUY"'}], otherwise: discard}
    input: [{value_schema: 1, value: {}}, {value_schema: 1, value: {tip: 0}}]
    expect: {records: [{offset: 0}], discards: 1}

  - name: decimals and timestamps are computed with, and null unsets a field
    modules:
      - use: builtin:map
        config: {format: registry, set: {total: value.total * 3, at: timestamp(value.at) + duration("1h"), tip: null}}
    input: [{value_schema: 1, value: {total: 0.10, at: "2026-01-31T09:00:00.000000001Z", tip: 1}}]
    expect:
      records: [{value_schema: 1, value: {total: 0.30, at: "2026-01-31T10:00:00.000000001Z"}}]

  - name: a nested message is written under its own indexes
    modules: [{use: "builtin:map", config: {format: registry, for_each: value.items, value: item}}]
    input:
      - {value_schema: 1, value: {items: [{sku: a}]}}
      - {value_schema: {id: 1, id_in: header}, value: {items: [{sku: b}]}}
    expect:
      records:
        - {value_base64: AAAAAAEEAAIKAWE=}
        - {value_schema: {id: 1, message: shop.Order.Item, id_in: header}, value: {sku: b}, headers: {}}

  - name: a value that leaves its schema takes the destination's, and loses the header that named the old one
    modules: [{use: "builtin:map", config: {format: registry, topic: '"newer"', value: '{"id": value.id, "seen": true}'}}]
    input: [{value_schema: {id: 1, id_in: header}, value: {id: 7}}]
    expect:
      records: [{value_schema: 2, value: {id: 7, seen: true}, headers: {}}]

  - name: a few of its fields take the destination's schema, although they would fit their own
    modules: [{use: "builtin:map", config: {format: registry, topic: '"ids"', value: '{"id": value.id}'}}]
    input: [{value_schema: 1, value: {id: 7}}]
    expect:
      records: [{value_schema: 5, value: {id: 7}}]

  - name: another message gets every field that was read, and none that was unknown
    modules:
      - use: builtin:map
        config:
          format: protobuf
          proto: {schema: 'syntax = "proto3"; message A { uint64 id = 2; }'}
          output_proto: {schema: 'syntax = "proto3"; message B { uint64 id = 1; }'}
    input: [{value_schema: {id: 2, id_in: nowhere}, value: {id: 7, seen: true}}]
    expect:
      records: [{value_base64: CAc=}]

  - name: a rewrite keeps the fields that the schema does not name
    modules: [{use: "builtin:map", config: {format: protobuf, proto: {schema: *order}, set: {id: 8}}}]
    input: [{value_schema: {id: 2, id_in: nowhere}, value: {id: 7, seen: true}}]
    expect:
      records: [{value_schema: {id: 2, id_in: nowhere}, value: {id: 8, seen: true}}]

  - name: what does not fit is refused by its name
    modules: [{use: "builtin:map", config: {format: registry, set: {card: value.?items, tip: 2147483648 * int(value.id)}}}]
    input: [{value_schema: 1, value: {}}]
    expect:
      dead_letters: [{error: "the message `shop.Order` of the schema with the id 1: in `card`: a list is not of the type `string`"}]

  - name: two members of a oneof, a number out of range and an unknown name are refused
    modules: [{use: "builtin:map", config: {output_format: protobuf, output_proto: {schema: *order}}}]
    input: [{value: {card: a, bank: b}}, {value: {tip: 2147483648}}, {value: {side: HOLD}}, {value: {sid: 1}}]
    expect:
      dead_letters:
        - error: "both `card` and `bank` of the oneof `paid_by`"
        - error: "in `tip`: a number is not of the type `int32`"
        - error: "in `side`: text is not of the type `shop.Order.Side`"
        - error: "a field that `shop.Order` does not: `sid`"

  - name: a record that does not decode is one dead letter, which names the schema and the field
    modules: [{use: "builtin:switch", config: {format: registry, cases: [{when: value.id == 0}], otherwise: discard}}]
    input:
      - {value_base64: AAAAAAEAGgMKAf8=}
      - {value_base64: AAAAAAEAGgk=}
      - {value_base64: AAAAAAEAIAE=}
      - {value_base64: AAAAAAECCg==}
      - {value_base64: AAAAAAMA}
      - {value_base64: AAAAAAQA}
      - {value_base64: AAAAAAYA}
      - {value_schema: 1, value: {}}
    expect:
      records: [{offset: 7}]
      dead_letters:
        - error: "`shop.Order` of the schema with the id 1: in `items`: in `sku`: a string is not UTF-8"
        - error: "in `items`: it is cut short"
        - error: "in `card`: it is written as another type"
        - error: its indexes name no message of the schema with the id 1
        - error: edition
        - error: "the schema with the id 4 is not valid Protobuf: at line 2"
        - error: "in `id`: it is missing, and is required"

  - name: rekey derives a message for the key, and unsets the fields that it removes
    modules:
      - {use: "builtin:map", config: {topic: '"out"'}}
      - {use: "builtin:rekey", config: {format: registry, fields: [id, side, at], remove_from_value: true}}
    input: [{value_schema: 1, value: {id: 7, side: SELL, at: "2026-01-31T09:00:00Z", tip: 1}}]
    expect:
      records:
        - key_schema: {subject: out-key, message: shop.OrderKey}
          key: {id: 7, side: SELL, at: "2026-01-31T09:00:00Z"}
          value_schema: 1
          value: {tip: 1}

  - name: fields reads it, and writes it back
    modules:
      - use: builtin:fields
        config: {format: registry, output_format: registry, topic_key: card, exclude_topic_key: true}
    input: [{value_schema: 1, value: {id: 7, card: visa}}]
    expect:
      records: [{topic: visa, value_schema: 1, value: {id: 7}}]

  - name: a file's name in the place of its text is refused
    modules: [{use: "builtin:switch", config: {format: protobuf, proto: {schema: a.proto}, cases: [{when: "true"}], otherwise: keep}}]
    expect: {error: "${file:a.proto}"}

  - name: a proto needs its format
    modules: [{use: "builtin:map", config: {proto: {schema: *order}}}]
    expect: {error: "set `format: protobuf`"}

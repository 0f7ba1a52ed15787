input:
  kafka: {brokers: 'kafka.example.com:9092', topics: [orders]}
modules:
  - use: builtin:validate
    config:
      schema: {$ref: order.json}
      references: {order.json: {type: object}}
      rules: [{check: value.id > 0, message: it has no id}]
      invalid: {to: quarantine}
      format: protobuf
      proto: &order
        schema: 'syntax = "proto3"; package shop; import "id.proto"; message Order { int64 id = 1; Id customer = 2; }'
        message: shop.Order
        imports: {id.proto: 'syntax = "proto3"; package shop; message Id { int64 id = 1; }'}
      key_format: protobuf
      key_proto: *order
  - use: builtin:switch
    config:
      {format: protobuf, proto: *order, key_format: protobuf, key_proto: *order, cases: [{when: key.id > 0}], otherwise: keep}
  - use: builtin:dedupe
    config:
      {id: value.id, within: 7d, duplicates: {to: repeats}, format: protobuf, proto: *order, key_format: protobuf, key_proto: *order}
  - use: builtin:rate_limit
    config:
      {id: key.id, records: 10, per: 1s, over: discard, format: protobuf, proto: *order, key_format: protobuf, key_proto: *order}
  - use: builtin:fields
    config: {format: protobuf, proto: *order, output_format: protobuf, output_proto: *order}
  - name: frameless
    use: builtin:map
    config:
      replace: {'?customer.id': 'hash(hmac_sha256("secret", current))'}
      format: protobuf
      proto: *order
      output_format: protobuf
      output_proto: *order
      key_format: protobuf
      key_proto: *order
      output_key_format: protobuf
      output_key_proto: *order
  - name: framed
    use: builtin:map
    config:
      set: {day: 'format_time(parse_time("2026-01-31", "%F"), "%A")', seen: now()}
      text_to_bytes: base64
      format: connect
      output_format: registry
      subject_strategy: topic_record
      record_name: shop.Order
      key_format: json
      output_key_format: registry
      key_subject_strategy: record
      key_record_name: shop.Id
  - use: builtin:debezium
    config:
      format: registry
      deletes: rewrite
      add_fields: [op, source.ts_ms]
      key: id
      key_format: connect
      times: iso
      output_format: avro
      subject_strategy: record
      record_name: shop.Row
  - use: builtin:rekey
    config:
      {fields: [id], format: protobuf, proto: *order, key_format: protobuf, key_proto: *order, subject_strategy: topic, key_subject_strategy: topic}
output:
  kafka: {topic: rest}
dead_letter: {topic: orders-dlq}
schema_registry: {url: 'https://registry.example.com'}

input:
  kafka: {brokers: 'kafka.example.com:9092', topics: [logs]}
modules:
  - use: builtin:ttl
    config: {header: life, unit: ms, default: 500, expired: discard}
  - use: builtin:switch
    config:
      format: ltsv
      cases: [{when: value.level == "error", to: [alerts, audit], continue: true}]
      otherwise: {to: rest}
      tombstones: broadcast
  - use: builtin:map
    config:
      when: topic.startsWith("logs")
      for_each: value.items
      topic: regex_replace(topic, "s$", "")
      key: sha256(key)
      value: from_json(to_json(item))
      partition_by: string(partition)
      timestamp: timestamp
      headers: {offset: offset}
      set: {kind: headers.kind}
      remove: [secret]
      format: msgpack
      output_format: json
  - use: builtin:rekey
    config:
      format: avro
      fields: {ID: id}
      from: value
      key_format: avro
      remove_from_value: true
      name: Key
      namespace: com.example
      null_field: fail
      tombstones: discard
  - use: builtin:fields
    config:
      format: text
      message_key: log
      topic_key: to
      default_topic: rest
      add_prefix: before
      add_suffix: after
      partition_key: number
      default_partition: 0
      partition_key_key: host
      default_partition_key: none
      message_key_key: id
      default_message_key: none
      fallback: any
      exclude_topic_key: true
      exclude_partition_key: true
      exclude_partition: true
      exclude_message_key: true
      exclude_fields: [secret]
      headers: {source: router}
      headers_from_record: {level: $.log.level}
      time_source: record
      record_time_key: at
      time_format: '%F %T.%L'
      tag_key: tag
      time_key: time
      output_format: attr:log
output:
  kafka: {topic: rest}
dead_letter: {topic: logs-dlq}
schema_registry: {url: 'https://registry.example.com'}

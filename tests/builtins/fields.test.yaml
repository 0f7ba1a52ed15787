now: 2023-11-14T22:13:20.847Z
partitions: {t: 25}
cases:
  - name: the topic is the field, then the default
    modules: [{use: "builtin:fields", config: {topic_key: to, default_topic: rest, add_prefix: p}}]
    input: [{value: {to: t}}, {value: {to: null}}, {value: null}]
    expect: {records: [{topic: t}, {topic: rest}, {topic: rest, value: null}]}

  - name: and then the tag
    modules: [{use: "builtin:fields", config: {add_prefix: p, add_suffix: s, tag_key: tag, time_key: at}}]
    input: [{topic: app, timestamp: 1700000000007, value: {a: 1}}]
    expect: {records: [{topic: p.app.s, value: '{"a":1,"tag":"p.app.s","at":1700000000.007}'}]}

  - name: the partition is the number, the hashed partition key, the hashed message key, or the record's own
    modules: [{use: "builtin:fields", config: {default_topic: t}}]
    input:
      - {key: k, value: {partition: "9", partition_key: mk-123456, message_key: foobar}}
      - {key: k, value: {partition_key: mk-123456, message_key: foobar}}
      - {key: k, value: {message_key: foobar}}
      - {key: k, partition: 3, value: {}}
      - {value: {partition: first}}
    expect:
      records: [{partition: 9, key: foobar}, {partition: 5, key: foobar}, {partition: 16}, {partition: 3, key: k}]
      dead_letters: [{error: "`partition` is not a partition's number"}]

  - name: "`fallback: any` spreads"
    modules: [{use: "builtin:fields", config: {default_topic: t, fallback: any}}]
    input: [{partition: 30, value: {}}]
    expect: {records: [{topic: t}]}

  - name: defaults, headers and exclusions
    modules:
      - use: builtin:fields
        config:
          default_partition: 4
          default_message_key: 7
          exclude_topic_key: true
          exclude_partition: true
          exclude_partition_key: true
          exclude_message_key: true
          exclude_fields: $.a.b, c.d
          headers: {v: 1}
          headers_from_record: {b: $.a.b, e: a.e, absent: x.y}
    input:
      - {value: {topic: t, partition: null, partition_key: p, message_key: null, a: {b: 1, e: [2]}, c.d: 3, c: {d: 4}}}
    expect:
      records: [{topic: t, partition: 4, key: "7", headers: {v: "1", b: "1", e: "[2]"}, value: '{"a":{"e":[2]},"c":{}}'}]

  - name: the time can be now
    modules: [{use: "builtin:fields", config: {format: text, time_source: now, time_key: t, time_format: "%F %T.%L"}}]
    input: [{timestamp: 1, value: hi}]
    expect: {records: [{timestamp: 1700000000847, value: '{"message":"hi","t":"2023-11-14 22:13:20.847"}'}]}

  - name: or the record's own
    modules: [{use: "builtin:fields", config: {time_source: record, record_time_key: ts}}]
    input: [{value: '{"ts": 1700000000.847}'}, {value: {ts: yesterday}}, {value: "[]"}]
    expect:
      records: [{timestamp: 1700000000847, value: '{"ts": 1700000000.847}'}]
      dead_letters: [{error: set `time_format`}, {error: a list}]

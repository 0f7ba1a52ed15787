modules:
  - {use: builtin:dedupe, config: {id: value.id, within: 1h}}
now: 2026-01-01T12:00:00Z
cases:
  - name: the first record of an id passes, and a repeat does not prolong its hour
    input:
      - {key: a, value: {id: 1}}
      - {key: b, value: {id: 2}}
      - {key: c, value: {id: 1, other: true}}
      - advance: 59m 59s
      - {key: d, value: {id: 1}}
      - advance: 1s
      - {key: e, value: {id: 1}}
      - {key: f, value: {id: 1}}
    expect:
      records: [{key: a}, {key: b}, {key: e}]
      discards: 3

  - name: it remembers over a restart, and for each partition alone
    input:
      - {key: a, value: {id: 1}}
      - restart: true
      - {key: b, value: {id: 1}}
      - {key: c, value: {id: 1}, partition: 1}
    expect:
      records: [{key: a}, {key: c}]

  - name: time is that of the records, so a replay gives the same result
    input:
      - {key: a, value: {id: 1}, timestamp: 2020-01-01T00:00:00Z}
      - {key: b, value: {id: 1}, timestamp: 2020-01-01T00:59:00Z}
      - {key: c, value: {id: 1}, timestamp: 2020-01-01T01:00:00Z}
    expect:
      records: [{key: a}, {key: c}]

  - name: one timestamp that is far ahead does not empty the state
    input:
      - {key: a, value: {id: 1}, timestamp: 2020-01-01T00:00:00Z}
      - {key: b, value: {id: 2}, timestamp: 2020-01-01T00:00:01Z}
      - {key: c, value: {id: 3}, timestamp: 2025-01-01T00:00:00Z}
      - restart: true
      - {key: d, value: {id: 1}, timestamp: 2020-01-01T00:00:02Z}
      - {key: e, value: {id: 4}, timestamp: 2999-01-01T00:00:00Z}
      - {key: f, value: {id: 5}, timestamp: 2999-01-01T00:00:00Z}
      - {key: g, value: {id: 2}, timestamp: 2020-01-01T00:00:03Z}
    expect:
      records: [{key: a}, {key: b}, {key: c}, {key: e}, {key: f}]

  - name: tombstones and null ids pass, and a record without the field fails
    input:
      - {key: a, value: null}
      - {key: a, value: null}
      - {key: b, value: {id: null}}
      - {key: b, value: {id: null}}
      - {key: c, value: {}}
      - {key: d, value: not JSON}
      - {key: e, value: {id: 1}}
    expect:
      records: [{key: a}, {key: a}, {key: b}, {key: b}, {key: e}]
      dead_letters: [{key: c, error: id}, {key: d, cause: error}]

  - name: an id can be a list, and duplicates can be dead letters
    modules: [{use: builtin:dedupe, config: {id: "[value.a, value.b]", within: 7d, duplicates: dead_letter}}]
    input:
      - {value: {a: x, b: yz}, offset: 300}
      - {value: {a: xy, b: z}}
      - advance: 6d
      - {value: {a: x, b: yz}}
    expect:
      records: [{value: {a: x, b: yz}}, {value: {a: xy, b: z}}]
      dead_letters: [{error: it repeats the id of offset 300}]

  - name: duplicates can go to a topic, and the copies of one record are none
    modules:
      - {use: builtin:switch, config: {cases: [{when: "true", to: [one, two]}], otherwise: keep}}
      - {use: builtin:dedupe, config: {id: key, within: 1h, duplicates: {to: repeats}}}
    input: [{key: a, value: x}, {key: a, value: x}]
    expect:
      records: [{topic: one}, {topic: two}, {topic: repeats}, {topic: repeats}]

  - name: a period must be one
    modules: [{use: builtin:dedupe, config: {id: key, within: soon}}]
    expect:
      error: "within: this is not a duration"

  - name: records that lack every part of an id are no duplicates
    modules: [{use: builtin:dedupe, config: {id: "[value.?a, value.?b]", within: 1h}}]
    input: [{key: a, value: {}}, {key: b, value: {a: null}}, {key: c, value: {b: 1}}, {key: d, value: {b: 1}}]
    expect:
      records: [{key: a}, {key: b}, {key: c}]

  - name: a timestamp that is minutes ahead does not empty a short memory
    modules: [{use: builtin:dedupe, config: {id: key, within: 10m}}]
    input:
      - {key: a, value: x, timestamp: 2026-01-01T11:10:00Z}
      - {key: b, value: x, timestamp: 2026-01-01T11:10:01Z}
      - {key: ahead, value: x, timestamp: 2026-01-01T11:59:00Z}
      - {key: a, value: x, timestamp: 2026-01-01T11:10:02Z}
      - {key: undated, value: x}
      - {key: b, value: x, timestamp: 2026-01-01T11:10:03Z}
    expect:
      records: [{key: a}, {key: b}, {key: ahead}, {key: undated}]

  - name: an id that is text, and no field, is refused
    modules: [{use: builtin:dedupe, config: {id: '"event_id"', within: 1h}}]
    expect:
      error: "id: it is the same for every record"

  - name: a capital M is refused
    modules: [{use: builtin:dedupe, config: {id: key, within: 10M}}]
    expect:
      error: could be minutes or months

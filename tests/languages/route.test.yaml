# The cases of the contract that need neither `on-consume` nor `on-send`.
modules:
  - {use: module.wasm, config: {greeting: hello}}
cases:
  - name: each verdict and an error, within one batch
    input:
      - {key: a, value: x, headers: {do: discard}}
      - {key: b, value: x, headers: {do: dead-letter}}
      - {key: c, value: x, headers: {do: keep}}
      - {key: d, value: x, headers: {do: fail}}
      - {key: e, value: x, headers: {do: forward}}
      - {key: f, value: x, headers: {do: nothing}}
    expect:
      records: [{key: c, topic: test}, {key: e, topic: elsewhere}]
      discards: 2
      dead_letters:
        - {key: b, cause: verdict, error: unwanted, headers: {do: dead-letter}}
        - {key: d, cause: error, error: broken on purpose ✗}

  - name: binary bytes cross both ways
    input:
      - {value_base64: AAAA/w==, headers: {do: reverse}}
    expect:
      records:
        - {key_base64: AAAA/w==, value_base64: /wAAAA==}

  - name: the clock and partition counts come from the router
    now: 2026-01-01T00:00:00.123Z
    partitions: {known: 12}
    input:
      - {value: x, headers: {do: now}}
      - {value: x, headers: {do: language-clock}}
      - {value: known, headers: {do: partitions}}
      - {value: unknown, headers: {do: partitions}}
    expect:
      records: [{value: "1767225600123"}, {value: "1767225600"}, {value: "12"}]
      dead_letters:
        - {cause: error, error: "`unknown` is not among"}

  - name: the schema registry
    schemas:
      - {id: 7, guid: 0a1b2c3d-0000-4000-8000-00000000beef, subject: known, text: '"Inner"', references: [{name: Inner, text: é}]}
    input:
      - {value: known, headers: {do: schemas}}
      - {value: unknown, headers: {do: schemas}}
    expect:
      records: [{value: '7 AVRO "Inner" Inner é'}]
      dead_letters:
        - {cause: error, error: there is no subject}

  - name: a table, with and without a prefetch
    tables:
      names: [{key: a, value: Ada}, {key: "", value: ""}, {key_base64: /wA=, value_base64: AP8=}]
    input:
      - {key: a, value: names, headers: {do: lookup, prefetch: 1}}
      - {key: b, value: names, headers: {do: lookup, prefetch: 1}}
      - {key: "", value: names, headers: {do: lookup}}
      - {key_base64: /wA=, value: names, headers: {do: lookup}}
      - {key: a, value: nmaes, headers: {do: lookup}}
      - {value: names, headers: {do: table-settings}}
      - {table: names, key: a, value: null}
      - {key: a, value: names, headers: {do: lookup}}
    expect:
      records: [{value: Ada}, {value: null}, {value: ""}, {value_base64: AP8=}, {value: {format: json}}, {value: null}]
      dead_letters:
        - {cause: error, error: "did you mean `names`?"}

  - name: state outlasts a restart, and a record that fails leaves no write
    tables: {names: []}
    input:
      - {key: a, value: one, headers: {do: swap}}
      - {key: a, value: fail, headers: {do: swap}}
      - {key: a, value: "", headers: {do: swap}}
      - {key: b, value: two, headers: {do: swap}}
      - {key: b, value: null, headers: {do: swap}}
      - restart: true
      - {key: a, value: three, headers: {do: swap, prefetch: 1}}
      - {key: a, value: four, headers: {do: swap, prefetch: 1}}
      - {key: b, value: five, headers: {do: swap, prefetch: 1}}
    expect:
      records: [{value: null}, {value: one}, {value: null}, {value: two}, {value: ""}, {value: three}, {value: null}]
      dead_letters:
        - {cause: error, error: broken on purpose}

  - name: a record that fails spares the writes of those before it in its call
    input:
      # A module's first call has one record, and its second has four.
      - {key: a, value: one, headers: {do: swap}}
      - {key: b, value: two, headers: {do: swap}}
      - {key: a, value: fail, headers: {do: swap}}
      - {key: b, value: three, headers: {do: swap}}
      - {key: a, value: four, headers: {do: swap}}
    expect:
      records: [{value: null}, {value: null}, {value: two}, {value: one}]
      dead_letters:
        - {cause: error, error: broken on purpose}

  - name: an entry expires by the partition's highest timestamp
    input:
      - {key: a, value: one, timestamp: 1700000000000, headers: {do: swap, briefly: 1}}
      - {key: b, value: two, timestamp: 1700000000000, headers: {do: swap, briefly: 1}}
      - {key: a, value: three, timestamp: 1700000059999, headers: {do: swap}}
      - {key: b, value: four, timestamp: 1700000060000, headers: {do: swap}}
      - restart: true
      - {key: a, value: five, timestamp: 5, headers: {do: swap}}
    expect:
      records:
        - {value: null, timestamp: 1700000000000}
        - {value: null, timestamp: 1700000000000}
        - {value: one, timestamp: 1700000059999}
        - {value: null, timestamp: 1700000060000}
        - {value: three, timestamp: 1700000060000}

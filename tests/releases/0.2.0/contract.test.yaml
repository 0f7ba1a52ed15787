# One module in each language must pass these. It does what a record's `do` header says.
modules:
  - {use: module.wasm, config: {greeting: hello}}
cases:
  - name: every hook runs, in order
    input:
      - {topic: in, partition: 2, offset: 7, key: k, value: four, headers: {do: forward}}
    expect:
      records:
        - topic: elsewhere
          partition: 2
          headers: {do: forward, consumed: in, sent: elsewhere}
      logs:
        - configured with hello
        - acknowledged in/2/7 as elsewhere/2/0 with 1+4 bytes
        - committed in/2/8
        - closed
      counters: {acknowledged: 1}

  - name: configure can refuse
    modules: [{use: module.wasm, config: {greeting: goodbye}}]
    expect:
      error: no goodbyes

  - name: keep leaves binary values, tombstones, empty keys and repeated headers as they are
    input:
      - {key_base64: /wA=, value_base64: AAAA/w==, timestamp: 1700000000847}
      - {key: "", value: null}
      - key: null
        value: ""
        headers: [{key: h, value: 1}, {key: h, value: 2}, {key: n, value: null}, {key: b, value_base64: /wA=}]
    expect:
      records:
        - {key_base64: /wA=, value_base64: AAAA/w==, timestamp: 1700000000847}
        - {key: "", value: null, timestamp: null}
        - key: null
          value: ""
          headers:
            - {key: h, value: 1}
            - {key: h, value: 2}
            - {key: n, value: null}
            - {key: b, value_base64: /wA=}
            - {key: consumed, value: test}
            - {key: sent, value: nowhere}

  - name: a hook sees all of a record, and null is not empty
    input:
      - topic: in
        partition: 3
        offset: 5000000000
        timestamp: 1700000000847
        key: ""
        value: null
        headers: [{key: do, value: keep}, {key: é, value: null}, {key: do, value: describe}]
      - {value: "", headers: {do: describe, e: ""}}
    expect:
      records:
        - value: in 3 5000000000 1700000000847 0 -1 do:4 é:-1 do:8 consumed:2
        - value: test 0 0 -1 -1 0 do:8 e:0 consumed:4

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

  - name: every edit
    partitions: {hashed: 25, spread: 1}
    input:
      - {partition: 9, key: k, value: v, headers: [{key: do, value: split}, {key: h, value: 1}, {key: h, value: 2}]}
    expect:
      records:
        - topic: first
          partition: 4
          timestamp: 1700000000001
          key: ключ
          value: значение
          headers: {h: 3, n: null, sent: first}
        - {topic: hashed, partition: 5, key: null, value: null}
        - {topic: spread, partition: 0, key: "", value: ""}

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

  - name: a field has its type, and a whole number all its digits
    input:
      - {value: &all '{"t":"a\"\u00e9\u0000/","p":"é ✗","n":9007199254740995,"m":-3,"f":1.250,"y":true,"z":null,"o":{ "l": [0, {"x": "in"}] }}', headers: {do: field, path: t}}
      - {value: *all, headers: {do: field, path: p}}
      - {value: *all, headers: {do: field, path: n}}
      - {value: *all, headers: {do: field, path: m}}
      - {value: *all, headers: {do: field, path: f}}
      - {value: *all, headers: {do: field, path: y}}
      - {value: *all, headers: {do: field, path: z}}
      - {value: *all, headers: {do: field, path: o}}
      - {value: *all, headers: {do: field, path: o.l.1.x}}
      - {value: *all, headers: {do: field, path: o.l.2}}
      - {value: *all, headers: {do: field, path: n.x}}
      - {value: '{"a.b":{"c":1},"a":{"b":{"c":2}}}', headers: {do: field-at, path: a.b/c}}
    expect:
      records:
        - {value: "text a\"é\0/"}
        - {value: text é ✗}
        - {value: one less than 9007199254740996}
        - {value: one less than -2}
        - {value: 5 quarters as 1.250}
        - {value: true or false true}
        - {value: "null"}
        - {value: 'json { "l": [0, {"x": "in"}] }'}
        - {value: text in}
        - {value: missing}
        - {value: missing}
        - {value: one less than 2}

  - name: each record of a batch has its own field, and malformed JSON fails that record alone
    input:
      - {value: '{"a":"0"}', headers: {do: field, path: a}}
      - {value: '{"a":"1"}', headers: {do: discard}}
      - {value: '{"a":"2"}', headers: {do: field, path: a}}
      - {value: '{"a":"3","b":01}', headers: {do: field, path: a}}
      - {value: null, headers: {do: field, path: a}}
      - {value: "", headers: {do: field, path: a}}
      - {value: '{"a":"4","\u0061":"5"}', headers: {do: field, path: a}}
      - {value: '{"a":"\ud83d"}', headers: {do: field, path: a}}
      - {value_base64: eyJhIjoi/yJ9, headers: {do: field, path: a}}
      - {value: "\uFEFF{\"a\":\"\"}", headers: {do: field, path: a}}
      - {value: '{"b":"6"}', headers: {do: field, path: b}}
      - {value: '{"b":"7"}', headers: {do: field, path: a}}
    expect:
      records:
        - {value: text 0}
        - {value: text 2}
        - {value: missing}
        - {value: text 5}
        - {value: "text "}
        - {value: text 6}
        - {value: missing}
      dead_letters:
        - {cause: error, error: "not JSON: it goes wrong at byte 14"}
        - {cause: error, error: "not JSON: it goes wrong at byte 0"}
        - {cause: error, error: the field is not valid text}
        - {cause: error, error: "not JSON: it goes wrong at byte 6"}

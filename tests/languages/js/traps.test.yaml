modules: [{use: module.wasm, config: {greeting: hello}}]
cases:
  - name: JavaScript's own mistakes fail one record, and never write empty bytes
    input:
      - {value: x, headers: {do: return-nothing}}
      - {value: x, headers: {do: wrong-type}}
      - {value: x, headers: {do: misspelt}}
      - {value: x, headers: {do: promise}}
      - {value: '{}', headers: {do: missing-field}}
      - {value: x, headers: {do: flat-headers}}
      - {value: x, offset: 41, headers: {do: add}}
    expect:
      records: [{value: "42"}]
      dead_letters:
        - {cause: error, error: the hook returned undefined}
        - {cause: error, error: "must be a string or a Uint8Array, not object (module.js:"}
        - {cause: error, error: no property vaule}
        - {cause: error, error: cannot be async}
        - {cause: error, error: json is undefined}
        - {cause: error, error: headers must be}

  - name: an exception names the user's file and line
    input: [{value: x, headers: {do: helper}}, {topic: unlucky, value: x, headers: {do: discard}}]
    expect:
      dead_letters: [{cause: error, error: "is undefined (helper.js:3)"}]
      logs: ["is undefined (helper.js:3)"]

  - name: a record spreads as a plain object does
    input: [{value: x, offset: 7, headers: {do: spread}}]
    expect:
      records:
        - value: {value: true, key: 8, topic: test, partition: 0, offset: 7, timestamp: null, destination: null, destinationPartition: null}

  - name: a record can be derived from, cloned, changed in place and frozen as a plain object can
    input: [{value: "[1]", headers: {do: plain}}]
    expect:
      records: [{value: [null, "[1]", "[1]", test, 1, 2, 7, plain]}]

  - name: a hook may reuse its buffer
    input:
      - {value: a, headers: {do: reuse}}
      - {value: b, headers: {do: reuse}}
      - {value: c, headers: {do: reuse}}
    expect:
      records: [{value: a}, {value: b, headers: {do: reuse, h: b}}, {value: c}]

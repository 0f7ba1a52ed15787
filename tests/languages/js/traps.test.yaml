modules: [{use: module.wasm, config: {greeting: hello}}]
cases:
  - name: JavaScript's own mistakes fail one record, and never write empty bytes
    input:
      - {value: x, headers: {do: return-nothing}}
      - {value: x, headers: {do: wrong-type}}
      - {value: x, headers: {do: misspelt}}
      - {value: x, headers: {do: promise}}
      - {value: x, offset: 41, headers: {do: add}}
    expect:
      records: [{value: "42"}]
      dead_letters:
        - {cause: error, error: the hook returned undefined}
        - {cause: error, error: must be a string or a Uint8Array}
        - {cause: error, error: no property vaule}
        - {cause: error, error: cannot be async}

modules: [{use: module.wasm, config: {greeting: hello}, limits: {time: 60s}}]
cases:
  - name: a panic is a trap that says where
    input:
      - {value: x, headers: {do: panic}}
    expect:
      dead_letters:
        - {cause: trap, error: "/main.go:"}
      logs: [index out of range]

  - name: the collector runs inside a hook, and spares the record
    input:
      - {value: four times the memory limit, headers: {do: litter}}
    expect:
      records: [{value: four times the memory limit}]

  - name: a hook may reuse its buffer
    input:
      - {value: a, headers: {do: reuse}}
      - {value: b, headers: {do: reuse}}
      - {value: c, headers: {do: reuse}}
    expect:
      records: [{value: a}, {value: b}, {value: c}]

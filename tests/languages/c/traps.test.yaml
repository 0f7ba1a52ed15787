modules: [{use: module.wasm, config: {greeting: hello}}]
cases:
  - name: a hook can take a failure back, and the next record knows nothing of it
    input: [{value: x, headers: {do: tolerate}}, {value: "{}", headers: {do: tolerate}}]
    expect:
      records: [{value: "the value is not JSON: it goes wrong at byte 0"}, {value: null}]

modules: [{use: module.wasm, config: {greeting: hello}}]
cases:
  - name: a hook can take a failure back, and the next record knows nothing of it
    input: [{value: x, headers: {do: tolerate}}, {value: "{}", headers: {do: tolerate}}]
    expect:
      records: [{value: "the value is not JSON: it goes wrong at byte 0"}, {value: null}]

  - name: a message may hold bytes that are not UTF-8
    input: [{value_base64: w6n/7aCA8J+YgMM=, headers: {do: quote}}]
    expect:
      dead_letters: [{cause: verdict, error: "é????😀?"}]

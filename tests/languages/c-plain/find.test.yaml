modules: [{use: module.wasm, config: {greeting: hello}}]
cases:
  - name: the typed form finds a field too
    input:
      - {value: '{"a":"\u00e9"}', headers: {do: field}}
      - {value: '{"a":1}', headers: {do: field}}
      - {value: '{"a":1,}', headers: {do: field}}
    expect:
      records: [{value: é}, {value: other}]
      dead_letters: [{error: not JSON}]

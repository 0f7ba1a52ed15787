# For the languages in which a hook can keep a record, or give it another value.
modules: [{use: module.wasm, config: {greeting: hello}}]
cases:
  - name: a field is that of the record's own value, in whichever batch it is asked for
    input:
      - {value: {a: 1}, partition: 0, headers: {do: remember}}
      - advance: 1s
      - {value: {a: 2}, partition: 1, headers: {do: recall}}
    expect:
      records: [{value: {a: 1}}, {value: "123"}]

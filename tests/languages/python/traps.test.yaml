modules: [{use: module.wasm, config: {greeting: hello}}]
cases:
  - name: Python's own mistakes fail one record, and say where
    input:
      - {value: x, headers: {do: return-nothing}}
      - {value: x, headers: {do: wrong-type}}
      - {value: x, headers: {do: generator}}
      - {value_base64: AAAAe30=, headers: {do: parse}}
      - {value: x, headers: {do: helper}}
      - {value: a;b, headers: {do: late-import}}
      - {value: '{"n": 9007199254740993}', headers: {do: parse}}
    expect:
      records: [{value: "a,b"}, {value: '{"n":9007199254740993}'}]
      dead_letters:
        - {cause: error, error: the hook returned NoneType}
        - {cause: error, error: "must be str, bytes or None, not dict (module.py:"}
        - {cause: error, error: the hook returned generator}
        - {cause: error, error: JSONDecodeError}
        - {cause: error, error: "KeyError: 'absent' (helper.py:2)"}

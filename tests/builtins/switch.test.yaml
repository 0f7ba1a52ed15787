cases:
  - name: a missing field does not match, but the other side of `||` can
    modules: [{use: "builtin:switch", config: {cases: [{when: value.a.b > 1 || value.c == 1}], otherwise: discard}}]
    input: [{value: {c: 1}}, {value: {a: null}}, {value: {a: {b: null}}}, {value: {a: {b: 2}}}, {value: "[7]"}]
    expect: {records: [{value: {c: 1}}, {value: {a: {b: 2}}}], discards: 2, dead_letters: [{error: no map}]}

  - name: the negation of a missing field does not match either
    modules: [{use: "builtin:switch", config: {cases: [{when: "!(value.a == 1)"}], otherwise: discard}}]
    input: [{value: {}}, {value: {a: 2}}]
    expect: {records: [{value: {a: 2}}], discards: 1}

  - name: a value is parsed only when a condition reads it, and then it must parse
    modules:
      - use: builtin:switch
        config:
          cases: [{when: headers.raw == "2", to: raw}, {when: size(value.a) > 0 || true, to: parsed}]
          otherwise: discard
    input: [{value: "{", headers: [{key: raw, value: "1"}, {key: raw, value: "2"}]}, {value: "{"}]
    expect: {records: [{topic: raw}], dead_letters: [{cause: error, error: "cases[1].when: the value is not JSON"}]}

  - name: a wrong type is a failure
    modules: [{use: "builtin:switch", config: {cases: [{when: value.a > 1}], otherwise: keep}}]
    input: [{value: {a: text}}]
    expect: {dead_letters: [{error: "`>` does not take (string, int)"}]}

  - name: the first match wins, and `otherwise` is only for no match
    modules:
      - use: builtin:switch
        config:
          cases:
            - {when: key == "a", to: [x, y], continue: true}
            - {when: key == "b", to: y}
            - {when: key == "b", to: z}
          otherwise: {to: rest}
    input: [{key: a, value: v}, {key: b, value: v}, {key: a, value: null}, {value: v}]
    expect: {records: [{topic: x}, {topic: y}, {topic: y}, {topic: x, value: null}, {topic: y}, {topic: rest}]}

  - name: a broadcast includes `otherwise`
    modules: [{use: "builtin:switch", config: {cases: [{when: value.a, to: [x, x]}], otherwise: {to: rest}}}]
    input: [{value: null}]
    expect: {records: [{topic: x}, {topic: rest}]}

  - name: tombstones can be evaluated, kept or discarded
    modules:
      - {use: "builtin:switch", config: {cases: [{when: value == null, to: x}], otherwise: discard, tombstones: evaluate}}
      - {use: "builtin:switch", config: {cases: [{when: false}], otherwise: discard, tombstones: keep}}
      - {use: "builtin:switch", config: {cases: [{when: key == "a"}], otherwise: discard}}
    input: [{key: a, value: null}, {key: b, value: null}]
    expect: {records: [{key: a, topic: x}], discards: 1}

  - name: other formats
    modules:
      - {use: "builtin:switch", config: {format: ltsv, cases: [{when: int(value.status) >= 500}], otherwise: discard}}
      - {use: "builtin:switch", config: {format: text, cases: [{when: value.contains("GET")}], otherwise: discard}}
    input: [{value: "status:503\tmethod:GET"}, {value: "status:200\tmethod:GET"}, {value: "status:503"}]
    expect: {records: [{value: "status:503\tmethod:GET"}], discards: 2}

# Every SDK must pass these too.
modules:
  - {use: module.wasm, config: {greeting: hello}}
cases:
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

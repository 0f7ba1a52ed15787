# Unless a case has schemas of its own, a value is a list of `In` and `Out`, and the input is [In 1, Out 2].
schemas:
  - {id: 1, text: '{"type":"record","name":"Moves","fields":[{"name":"moves","type":{"type":"array","items":[{"type":"record","name":"In","fields":[{"name":"n","type":"int"}]},{"type":"record","name":"Out","fields":[{"name":"n","type":"int"}]}]}}]}'}
cases:
  - name: an element keeps its branch when one before it is removed
    modules: [{use: "builtin:map", config: {format: avro, remove: "moves[0]"}}]
    input: [{value_base64: AAAAAAEEAAICBAA=}]
    expect: {records: [{value_base64: AAAAAAECAgQA}]}

  - name: an element keeps its branch when it is copied over another
    modules: [{use: "builtin:map", config: {format: avro, set: {"moves[0]": "value.moves[1]"}}}]
    input: [{value_base64: AAAAAAEEAAICBAA=}]
    expect: {records: [{value_base64: AAAAAAEEAgQCBAA=}]}

  - name: an element that a macro builds anew keeps the branch of the one that it was built from
    modules: [{use: "builtin:map", config: {format: avro, set: {moves: 'value.moves.reverse().map(it, {"n": it.n * 2})'}}}]
    input: [{value_base64: AAAAAAEEAAICBAA=}]
    expect: {records: [{value_base64: AAAAAAEEAggABAA=}]}

  - name: a new record takes the branch of the one that it replaces
    modules: [{use: "builtin:map", config: {format: avro, replace: {"moves[*]": '{"n": 7}'}}}]
    input: [{value_base64: AAAAAAEEAAICBAA=}]
    expect: {records: [{value_base64: AAAAAAEEAA4CDgA=}]}

  - name: a new record that fits two branches fails
    modules: [{use: "builtin:map", config: {format: avro, set: {moves: 'value.moves + [{"n": 7}]'}}}]
    input: [{value_base64: AAAAAAEEAAICBAA=}]
    expect: {dead_letters: [{error: "it fits both `In` and `Out`"}]}

  - name: a new record can name its branch
    modules: [{use: "builtin:map", config: {format: avro, set: {moves: 'value.moves + [{"Out": {"n": 7}}]'}}}]
    input: [{value_base64: AAAAAAEEAAICBAA=}]
    expect: {records: [{value_base64: AAAAAAEGAAICBAIOAA==}]}

  - name: a split keeps each branch, in a schema that lists them the other way round
    schemas:
      - {id: 1, text: '{"type":"record","name":"Moves","fields":[{"name":"moves","type":{"type":"array","items":[{"type":"record","name":"In","fields":[{"name":"n","type":"int"}]},{"type":"record","name":"Out","fields":[{"name":"n","type":"int"}]}]}}]}'}
      - {id: 2, subject: out-value, text: '[{"type":"record","name":"Out","fields":[{"name":"n","type":"int"}]},{"type":"record","name":"In","fields":[{"name":"n","type":"int"}]}]'}
    modules: [{use: "builtin:map", config: {format: avro, topic: '"out"', for_each: value.moves, value: item}}]
    input: [{value_base64: AAAAAAEEAAICBAA=}]
    expect: {records: [{value_base64: AAAAAAICAg==}, {value_base64: AAAAAAIABA==}]}

  - name: a branch that the destination lacks does not become its twin
    schemas:
      - {id: 1, text: '{"type":"record","name":"Moves","fields":[{"name":"moves","type":{"type":"array","items":[{"type":"record","name":"In","fields":[{"name":"n","type":"int"}]},{"type":"record","name":"Out","fields":[{"name":"n","type":"int"}]}]}}]}'}
      - {id: 2, subject: out-value, text: '{"type":"record","name":"In","fields":[{"name":"n","type":"int"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, topic: '"out"', value: "value.moves[1]"}}]
    input: [{value_base64: AAAAAAEEAAICBAA=}]
    expect: {dead_letters: [{error: "the branch `Out` would become `In`"}]}

  - name: a time is converted to the unit of its new field, or fails if it would be cut
    schemas:
      - {id: 1, text: '{"type":"record","name":"T","fields":[{"name":"coarse","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"fine","type":{"type":"long","logicalType":"timestamp-micros"}}]}'}
    modules: [{use: "builtin:map", config: {format: avro, timestamp: value.fine, set: {coarse: value.fine, fine: value.coarse}}}]
    input: [{value_base64: AAAAAAEKsG0=}, {value_base64: AAAAAAEKsm0=}]
    expect: {records: [{value_base64: AAAAAAEOkE4=, timestamp: 7}], dead_letters: [{error: "in `coarse`: a time is finer"}]}

  - name: timestamp() knows the unit of a time
    schemas:
      - {id: 1, text: '{"type":"long","logicalType":"timestamp-micros"}'}
    modules: [{use: "builtin:map", config: {format: avro, key: string(timestamp(value))}}]
    input: [{value_base64: AAAAAAGystmCg4mFBg==}]
    expect: {records: [{key: "2023-11-14T22:13:20.847001Z"}]}

  - name: a decimal keeps its digits and its scale as text and as a whole number
    schemas:
      - {id: 1, text: '{"type":"record","name":"P","fields":[{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":25,"scale":3}},{"name":"x","type":"double"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, key: string(value.price), headers: {whole: int(value.price)}}}]
    input: [{value_base64: AAAAAAESBOIAAAAAACkEAAAAAAAAAAA=}]
    expect: {records: [{key: "90071992547409930.500", headers: {whole: "90071992547409930"}}]}

  - name: a decimal that a double cannot hold fails
    schemas:
      - {id: 1, text: '{"type":"record","name":"P","fields":[{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":25,"scale":3}},{"name":"x","type":"double"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, set: {x: value.price}}}]
    input: [{value_base64: AAAAAAESBOIAAAAAACkEAAAAAAAAAAA=}]
    expect: {dead_letters: [{error: "in `x`: a number would change"}]}

  - name: a float is widened to the same number
    schemas:
      - {id: 1, text: '{"type":"record","name":"F","fields":[{"name":"narrow","type":"float"},{"name":"wide","type":"double"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, set: {wide: value.narrow}}}]
    input: [{value_base64: AAAAAAHNzMw9AAAAAAAAAAA=}]
    expect: {records: [{value_base64: AAAAAAHNzMw9AAAAoJmZuT8=}]}

  - name: a number out of the range of its float fails, and what JSON has as text comes back
    schemas:
      - {id: 1, subject: out-value, text: '"float"'}
    modules: [{use: "builtin:map", config: {topic: '"out"', output_format: avro}}]
    input: [{value: '-4e38'}, {value: '1e-60'}, {value: '"-Infinity"'}]
    expect: {records: [{value_base64: AAAAAAEAAID/}], dead_letters: [{error: "would change"}, {error: "would change"}]}

  - name: new text must be a UUID to be written as one
    schemas:
      - {id: 1, text: '{"type":"record","name":"U","fields":[{"name":"id","type":{"type":"string","logicalType":"uuid"}},{"name":"n","type":"int"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, set: {id: key}}}]
    input: [{key: 12-34, value_base64: AAAAAAEAAg==}]
    expect: {dead_letters: [{error: "in `id`: the text is not a UUID"}]}

  - name: what a writer put in the place of a UUID is left alone
    schemas:
      - {id: 1, text: '{"type":"record","name":"U","fields":[{"name":"id","type":{"type":"string","logicalType":"uuid"}},{"name":"n","type":"int"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, set: {n: 2}}}]
    input: [{value_base64: AAAAAAEIbm9uZQI=}]
    expect: {records: [{value_base64: AAAAAAEIbm9uZQQ=}]}

  - name: base64 comes back as bytes only where the schema has bytes
    schemas:
      - {id: 1, subject: out-value, text: '{"type":"record","name":"B","fields":[{"name":"raw","type":"bytes"},{"name":"two","type":{"type":"fixed","name":"Two","size":2}},{"name":"text","type":"string"}]}'}
    modules: [{use: "builtin:map", config: {topic: '"out"', output_format: avro, text_to_bytes: base64}}]
    input: [{value: {raw: gAE=, two: gAE=, text: gAE=}}, {value: {raw: "no!", two: gAE=, text: ""}}]
    expect: {records: [{value_base64: AAAAAAEEgAGAAQhnQUU9}], dead_letters: [{error: "in `raw`: the text is not base64"}]}

  - name: a value that is only text or only bytes stays in its frame
    schemas:
      - {id: 1, text: '["null","string"]'}
      - {id: 2, text: '{"type":"bytes"}'}
    modules: [{use: "builtin:map", config: {format: avro, value: value + value}}]
    input: [{value_base64: AAAAAAECBGFi}, {value_base64: AAAAAAL/}]
    expect: {records: [{value_base64: AAAAAAECCGFiYWI=}, {value_base64: AAAAAAL//w==}]}

  - name: text that is taken out of a record is written as it is
    schemas:
      - {id: 1, text: '{"type":"record","name":"U","fields":[{"name":"id","type":{"type":"string","logicalType":"uuid"}},{"name":"n","type":"int"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, value: value.id}}]
    input: [{value_base64: AAAAAAEEYWIC}]
    expect: {records: [{value: ab}]}

  - name: a default that does not fit fails only a record that needs it
    schemas:
      - {id: 1, subject: out-value, text: '{"type":"record","name":"D","fields":[{"name":"bad","type":"int","default":"x"},{"name":"good","type":"int","default":9}]}'}
    modules: [{use: "builtin:map", config: {topic: '"out"', output_format: avro}}]
    input: [{value: {bad: 1}}, {value: {}}]
    expect: {records: [{value_base64: AAAAAAECEg==}], dead_letters: [{error: "`bad` is missing, and has no default that fits"}]}

  - name: a value that is cut short names its field
    modules: [{use: "builtin:map", config: {format: avro, output_format: json}}]
    input: [{value_base64: AAAAAAECAA==}]
    expect: {dead_letters: [{error: "in `moves`: in `n`: it is cut short"}]}

  - name: names, documentation, comments and logical types are as free as Java leaves them
    schemas:
      - {id: 1, text: '{"type":"error","name":"1st-año","namespace":"a-b.c d","doc":null,"fields":[{"name":"n","type":"int","doc":7,"order":"IGNORE"}]}'}
      - {id: 2, text: '/* old */ {"type":"record","name":"A","namespace":null,"fields":[{"name":"n","type":{"type":"int","logicalType":"decimal"}}]}'}
      - {id: 3, text: '{"type":"record","name":"A","fields":[{"name":"n","type":{"type":"long","logicalType":7},"aliases":["a b"],"default":{}}]}'}
    modules: [{use: "builtin:map", config: {format: avro, output_format: json}}]
    input: [{value_base64: AAAAAAEC}, {value_base64: AAAAAAIC}, {value_base64: AAAAAAMC}]
    expect: {records: [{value: {n: 1}}, {value: {n: 1}}, {value: {n: 1}}]}

  - name: a type can be used before it is defined, by an object, and from another namespace
    schemas:
      - {id: 1, text: '{"type":"record","name":"A","fields":[{"name":"a","type":{"type":"E"}},{"name":"b","type":{"name":"E","type":"enum","symbols":["x-1","2"],"default":"gone"}},{"name":"c","type":{"type":"record","name":"other.C","fields":[{"name":"d","type":"E"}]}}]}'}
    modules: [{use: "builtin:map", config: {format: avro, output_format: json}}]
    input: [{value_base64: AAAAAAEAAgA=}]
    expect: {records: [{value: {a: x-1, b: "2", c: {d: x-1}}}]}

  - name: a decimal with no sound precision is bytes
    schemas:
      - {id: 1, text: '{"type":"record","name":"A","fields":[{"name":"d","type":{"type":"bytes","logicalType":"decimal","precision":1,"scale":2}}]}'}
    modules: [{use: "builtin:map", config: {format: avro, output_format: json}}]
    input: [{value_base64: AAAAAAECAQ==}]
    expect: {records: [{value: {d: AQ==}}]}

  - name: rekey keeps the branches in the key and in the value
    schemas:
      - {id: 1, text: '{"type":"record","name":"K","fields":[{"name":"first","type":[{"type":"record","name":"In","fields":[{"name":"n","type":"int"}]},{"type":"record","name":"Out","fields":[{"name":"n","type":"int"}]}]},{"name":"second","type":["In","Out"]}]}'}
    modules: [{use: "builtin:map", config: {topic: '"out"'}}, {use: "builtin:rekey", config: {format: avro, fields: {first: first}, remove_from_value: true}}]
    input: [{value_base64: AAAAAAECCgIM}]
    expect: {records: [{key_base64: AAAAAAICCg==, value_base64: AAAAAAMCDA==}]}

  - name: the elements of a new list take no branch by their position
    modules: [{use: "builtin:map", config: {format: avro, set: {moves: '[{"n": value.moves[1].n + 5}, {"n": value.moves[0].n + 5}]'}}}]
    input: [{value_base64: AAAAAAEEAAICBAA=}]
    expect: {dead_letters: [{error: "it fits both `In` and `Out`"}]}

  - name: a long that a double would round fails
    schemas:
      - {id: 1, text: '{"type":"record","name":"R","fields":[{"name":"whole","type":"long"},{"name":"wide","type":"double"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, set: {wide: value.whole}}}]
    input: [{value_base64: AAAAAAGCgICAgICAIAAAAAAAAAAA}, {value_base64: AAAAAAGAgICAgICAgCAAAAAAAAAAAA==}]
    expect: {dead_letters: [{error: "in `wide`: a number would change"}], records: [{value_base64: AAAAAAGAgICAgICAgCAAAAAAAACwQw==}]}

  - name: a double that a float would round fails, unless it was computed
    schemas:
      - {id: 1, text: '{"type":"record","name":"R","fields":[{"name":"narrow","type":"float"},{"name":"wide","type":"double"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, set: {narrow: 'key == "copy" ? value.wide : value.wide / 3.0'}}}]
    input: [{key: copy, value_base64: AAAAAAEAAAAAAACAVDRvnUE=}, {key: compute, value_base64: AAAAAAEAAAAAAAAAAAAA8D8=}]
    expect: {dead_letters: [{error: "in `narrow`: a number would change"}], records: [{value_base64: AAAAAAGrqqo+AAAAAAAA8D8=}]}

  - name: a whole number in JSON is never rounded, and a fraction takes the nearest float
    schemas:
      - {id: 1, subject: out-value, text: '"float"'}
    modules: [{use: "builtin:map", config: {topic: '"out"', output_format: avro}}]
    input: [{value: '16777217'}, {value: '0.10000000149011612'}]
    expect: {dead_letters: [{error: "would change"}], records: [{value_base64: AAAAAAHNzMw9}]}

  - name: a value with a type of its own takes that branch, and not that of the value that it replaces
    schemas:
      - {id: 1, text: '{"type":"record","name":"R","fields":[{"name":"n","type":["double","long"]},{"name":"s","type":["bytes","string"]},{"name":"whole","type":"long"}]}'}
    modules: [{use: "builtin:map", config: {format: avro, set: {n: value.whole, s: '"a"'}}}]
    input: [{value_base64: AAAAAAEAAAAAAAAA8D8AAA4=}]
    expect: {records: [{value_base64: AAAAAAECDgICYQ4=}]}

  - name: a decimal that has lost digits in a computation fails
    schemas:
      - {id: 1, text: '{"type":"record","name":"R","fields":[{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}}]}'}
    modules: [{use: "builtin:map", config: {format: avro, set: {price: -value.price}}}]
    input: [{value_base64: AAAAAAEQESIQ9H3pgRU=}, {value_base64: AAAAAAECBQ==}]
    expect: {dead_letters: [{error: "sure of only 15 digits"}], records: [{value_base64: AAAAAAEC+w==}]}

  - name: a record's timestamp and a duration are written in their field's unit
    schemas:
      - {id: 1, text: '{"type":"record","name":"R","fields":[{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},{"name":"after","type":{"type":"long","logicalType":"time-micros"}}]}'}
    modules: [{use: "builtin:map", config: {format: avro, set: {at: timestamp, after: duration("1s")}}}]
    input: [{timestamp: 7, value_base64: AAAAAAEAAA==}]
    expect: {records: [{value_base64: AAAAAAGwbYCJeg==}]}

  - name: text that does not fit its topic's schema is not written bare
    schemas:
      - {id: 1, subject: out-value, text: '{"type":"enum","name":"E","symbols":["A"]}'}
    modules: [{use: "builtin:map", config: {topic: '"out"', output_format: avro, value: value.s}}]
    input: [{value: {s: A}}, {value: {s: Z}}]
    expect: {records: [{value_base64: AAAAAAEA}], dead_letters: [{error: "is not of the type `E`"}]}

  - name: a new value takes the branch of a field that no expression names
    schemas:
      - id: 1
        text: >-
          {"type": "record", "name": "R", "fields": [{"name": "id", "type": "int"}, {"name": "pay", "type": [
          {"type": "record", "name": "Debit", "fields": [{"name": "amount", "type": "int"}]},
          {"type": "record", "name": "Credit", "fields": [{"name": "amount", "type": "int"}]}]}]}
    modules: [{use: "builtin:map", config: {format: avro, value: '{"id": value.id, "pay": {"amount": 0}}'}}]
    input: [{value_schema: 1, value: {id: 1, pay: {Credit: {amount: 5}}}}]
    expect: {records: [{value_base64: AAAAAAECAgA=}]}

schemas:
  - id: 1
    format: JSON
    text: '{"properties": {"pair": {"items": [{"type": "integer"}]}, "buyer": {"$ref": "buyer.json"}}}'
    references: [{name: buyer.json, text: '{"required": ["id"]}'}]
  - {id: 2, format: JSON, text: '{"$ref": "https://example.com/elsewhere.json"}'}
  - {id: 3, format: PROTOBUF, text: 'syntax = "proto3"; message A { int32 n = 1; }'}
cases:
  - name: draft 2020-12 is the default in a config
    modules: [{use: "builtin:validate", config: {schema: {properties: {pair: {prefixItems: [{type: integer}]}}, unevaluatedProperties: false}}}]
    input: [{value: {pair: [1, a]}}, {value: {pair: [a]}}, {value: {extra: 1}}, {value: "{"}, {value: null}]
    expect:
      records: [{offset: 0}, {offset: 4}]
      dead_letters:
        - error: "`/pair/0` breaks the rule `type` at `#/properties/pair/prefixItems/0/type`"
        - error: "`/` breaks the rule `unevaluatedProperties`"
        - error: not JSON

  - name: draft 7 is followed where the schema names it, with its formats and its references
    modules:
      - use: builtin:validate
        config:
          schema: '{"$schema": "http://json-schema.org/draft-07/schema#", "dependencies": {"a": ["b"]}, "properties": {"b": {"$ref": "day.json"}}}'
          references: {day.json: {format: date}}
    input: [{value: {a: 1, b: "2026-01-31"}}, {value: {a: 1}}, {value: {b: tomorrow}}]
    expect:
      records: [{offset: 0}]
      dead_letters: [{error: '"b" is a required property'}, {error: "`/b` breaks the rule `format`"}]

  - name: a record's own schema is draft 7, and a reference never leaves the registry
    modules: [{use: "builtin:validate", config: {format: registry, rules: [{check: value.?n.orValue(0) >= 0}]}}]
    input:
      - {value_schema: 1, value: {pair: [1], buyer: {id: 1}}}
      - {value_schema: 1, value: {pair: [a]}}
      - {value_schema: 1, value: {buyer: {}}}
      - {value_schema: 2, value: {}}
      - {value_schema: 3, value: {n: -1}}
    expect:
      records: [{offset: 0}]
      dead_letters:
        - error: "`/pair/0` breaks the rule `type`"
        - error: "`/buyer` breaks the rule `required`"
        - error: nothing else is fetched
        - error: "it breaks `rules[0]`"

  - name: a record whose schema cannot be had is not discarded as invalid
    modules: [{use: "builtin:validate", config: {format: registry, key_format: registry, rules: [{check: key == null}], invalid: discard}}]
    input:
      - {value_base64: AAAAAAl7fQ==}
      - {key_base64: AAAAAAl7fQ==, value_schema: 3, value: {}}
      - {value_schema: 2, value: {}}
      - {value: unframed}
    expect:
      discards: 1
      dead_letters: [{error: the id 9}, {error: the id 9}, {error: nothing else is fetched}]

  - name: a rule on a field that is missing is broken
    modules: [{use: "builtin:validate", config: {rules: [{check: value.n > 0}], invalid: discard}}]
    input: [{value: {n: 1}}, {value: {}}, {value: {n: a}}]
    expect: {records: [{offset: 0}], discards: 2}

  - name: a later module can tell a quarantined record by its destination
    modules:
      - {use: "builtin:validate", config: {schema: {type: object}, invalid: {to: quarantine}}}
      - {use: "builtin:map", config: {when: destination != "quarantine", topic: '"good"'}}
    input: [{value: {}}, {value: []}]
    expect:
      records: [{topic: good}, {topic: quarantine}]

  - name: a schema that is none is refused at start
    modules: [{use: "builtin:validate", config: {schema: {type: text}}}]
    expect: {error: "schema: at `/type`"}

  - name: it needs something to check
    modules: [{use: "builtin:validate"}]
    expect: {error: it has nothing to check}

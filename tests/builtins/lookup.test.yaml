tables:
  customers:
    - {key: "7", value: {tier: gold, credit: 1.10}}
    - {key: "8", value: {tier: silver}}
    - {key: broken, value: not JSON}
modules:
  - {use: builtin:map, config: {set: {found: 'lookup("customers", value.id)'}}}
cases:
  - name: a key is text or a whole number, and a miss is null
    input: [{value: {id: "7"}}, {value: {id: 8}}, {value: {id: 9}}, {value: {id: null}}]
    expect:
      records:
        - value: '{"id":"7","found":{"tier":"gold","credit":1.10}}'
        - value: {id: 8, found: {tier: silver}}
        - value: {id: 9, found: null}
        - value: {id: null, found: null}

  - name: any other key fails its record, and so does an entry that cannot be read
    input: [{value: {id: 7.5}}, {value: {id: [7]}}, {value: {id: broken}}]
    expect:
      dead_letters:
        - {error: convert it with `int()`}
        - {error: "not text, bytes or a whole number"}
        - {error: an entry of the table `customers`}

  - name: a field of a miss is missing, unless it is optional
    modules:
      - use: builtin:map
        config: {value: 'key == "optional" ? lookup("customers", 9).?tier.orValue("none") : lookup("customers", 9).tier'}
    input: [{key: optional, value: {}}, {key: plain, value: {}}]
    expect:
      records: [{value: none}]
      dead_letters: [{error: the table has nothing for this key}]

  - name: a record's own key will do, and updates and deletes show
    modules:
      - use: builtin:switch
        config:
          cases:
            - {when: 'lookup("customers", key) == null', to: unknown}
            - {when: 'lookup("customers", key).tier == "gold"', to: gold}
          otherwise: keep
    input:
      - {key: "7", value: x}
      - {key: "8", value: x}
      - {table: customers, key: "7", value: null}
      - {table: customers, key: "8", value: {tier: gold}}
      - {key: "7", value: x}
      - {key: "8", value: x}
    expect:
      records: [{topic: gold}, {topic: test}, {topic: unknown}, {topic: gold}]

  - name: a table that is not there refuses the module
    modules: [{use: builtin:map, config: {value: 'lookup("custmers", key)'}}]
    expect:
      error: there is no table `custmers`

  - name: a table's format is its own
    config: lookup.yaml
    modules:
      - {use: builtin:map, config: {value: '[lookup("names", key), lookup("people", key).age]'}}
    schemas:
      - {id: 1, subject: people-value, text: '{"type":"record","name":"P","fields":[{"name":"age","type":"int"}]}'}
    tables:
      names: [{key: a, value: Ada}]
      people: [{key: a, value: {age: 36}, value_schema: 1}]
    input: [{key: a, value: {}}]
    expect:
      records: [{value: [Ada, 36]}]

  - name: a condition gives the same whether its keys are asked for ahead or one by one
    modules:
      - {use: builtin:switch, config: {cases: [{when: 'lookup("customers", value.id).tier == "gold"'}], otherwise: discard}}
    input:
      - {key: text, value: {id: "7"}}
      - {key: silver, value: {id: 8}}
      - {key: tombstone, value: null}
      - {key: missing, value: {}}
      - {key: escaped, value: '{"id": "\u0037"}'}
      - {key: spaced, value: ' {"id": 7}'}
      - {key: malformed, value: '{"id": 7'}
      - {key: number, value: {id: 7}}
    expect:
      records: [{key: text}, {key: tombstone}, {key: escaped}, {key: spaced}, {key: number}]
      dead_letters: [{key: malformed}]

modules:
  - use: builtin:map
    config:
      replace:
        after.ssn: current + "!"
        after.cards[*].number: '"***"'
        after.?notes: '""'
cases:
  - name: it replaces each field in its place, and adds none
    input: [{value: '{"after":{"cards":[{"number":"1","kind":"a"},{"number":"2"}],"ssn":"3"}}'}]
    expect: {records: [{value: '{"after":{"cards":[{"number":"***","kind":"a"},{"number":"***"}],"ssn":"3!"}}'}]}

  - name: a null, a null parent and a tombstone keep their bytes
    input: [{value: '{"after": {"ssn": null, "cards": [null], "notes": null}}'}, {value: '{ "after": null }'}, {value: null}]
    expect:
      records: [{value: '{"after": {"ssn": null, "cards": [null], "notes": null}}'}, {value: '{ "after": null }'}, {value: null}]

  - name: an absent field fails the record, at whichever step
    input:
      - {value: {payload: {after: {ssn: "1"}}}}
      - {value: {after: {snn: "1", cards: []}}}
      - {value: {after: {ssn: "1", cards: [{number: "1"}, {pan: "2"}]}}}
      - {value: {after: {ssn: "1", cards: "4111"}}}
      - {value: [{after: null}]}
    expect:
      dead_letters:
        - {error: "there is no field `after` for `after.ssn`; the nearest name seen is `payload.after`"}
        - {error: "the nearest name seen is `snn`"}
        - {error: "there is no field `number`"}
        - {error: "leads through text, which has no elements"}
        - {error: one JSON array}

  - name: an expression that gives nothing does not leave the clear text
    modules: [{use: "builtin:map", config: {replace: {ssn: value.?hashed}}}]
    input: [{value: {ssn: "1"}}]
    expect: {dead_letters: [{error: it gives nothing}]}

  - name: set and remove take every element too
    modules: [{use: "builtin:map", config: {set: {"items[*].order": value.id}, remove: ["items[*].cost", "tags[*]"]}}]
    input: [{value: {id: 7, items: [{cost: 1}, {sku: a}], tags: [a, b]}}]
    expect: {records: [{value: {id: 7, items: [{order: 7}, {sku: a, order: 7}], tags: []}}]}

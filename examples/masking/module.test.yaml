config: router.yaml
env: {SALT: s}
cases:
  - name: no clear text leaves, before or after
    input:
      - {value: {before: {ssn: "1", notes: x}, after: {ssn: "2", age: 30}}}
      - {value: {before: null, after: {ssn: "2"}}}
      - {value: {after: {ssn: null}}}
      - {key: "7", value: null}
    expect:
      records:
        - value:
            before: {ssn: e8bc163c82eee18733288c7d4ac636db3a6deb013ef2d37b68322be20edc45cc}
            after: {ssn: ad328846aa18b32a335816374511cac1063c704b8c57999e51da9f908290a7a4, age: 30}
        - value:
            before: null
            after: {ssn: ad328846aa18b32a335816374511cac1063c704b8c57999e51da9f908290a7a4}
        - {value: {after: {ssn: null}}}
        - {key: "7", value: null}

  - name: a record that cannot be masked stops the router
    input: [{value: {after: '{"ssn":"2"}'}}]
    expect:
      error: leads through text

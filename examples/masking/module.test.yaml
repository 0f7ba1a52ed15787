config: router.yaml
env: {SALT: s}
cases:
  - name: no clear text leaves, before or after
    input:
      - {value: {before: {ssn: "1", notes: x}, after: {ssn: "2", age: 30}, op: u}}
      - {value: {before: null, after: {ssn: null}, op: c}}
      - {key: "7", value: null}
    expect:
      records:
        - value:
            before: {ssn: e8bc163c82eee18733288c7d4ac636db3a6deb013ef2d37b68322be20edc45cc, notes: ""}
            after: {ssn: ad328846aa18b32a335816374511cac1063c704b8c57999e51da9f908290a7a4, age: 30}
            op: u
        - {value: {before: null, after: {ssn: null}, op: c}}
        - {key: "7", value: null}

  - name: an event in Connect's wrapper is masked inside it
    input:
      - {value: {schema: {type: struct}, payload: {before: null, after: {ssn: "2", notes: x}, op: c}}}
    expect:
      records:
        - value:
            schema: {type: struct}
            payload:
              before: null
              after: {ssn: ad328846aa18b32a335816374511cac1063c704b8c57999e51da9f908290a7a4, notes: ""}
              op: c

  - name: a row that is text stops the router
    input: [{value: {after: '{"ssn":"2"}'}}]
    expect:
      error: leads through text

  - name: a row whose column has another name stops the router
    input: [{value: {before: null, after: {SSN: "2"}}}]
    expect:
      error: the nearest name seen is `SSN`

  - name: a row that was taken out of its event stops the router
    input: [{value: {id: 7, ssn: "2"}}]
    expect:
      error: it matches no case

  - name: a row that was taken out of its event and wrapped stops the router
    input: [{value: {schema: {type: struct}, payload: {id: 7, ssn: "2"}}}]
    expect:
      error: it matches no case

  - name: an event that holds its SQL statement stops the router
    input: [{value: {after: {ssn: "2"}, source: {query: "INSERT INTO people VALUES ('2')"}}}]
    expect:
      error: it matches no case

config: router.yaml
env: {MASK_KEY: key}
cases:
  - name: a change becomes its masked row, and a delete becomes one tombstone
    input:
      - key: {id: 1}
        value:
          schema:
            type: struct
            fields:
              - field: after
                type: struct
                fields:
                  - {field: total, type: bytes, name: org.apache.kafka.connect.data.Decimal, parameters: {scale: "2"}}
                  - {field: due, type: int32, name: io.debezium.time.Date}
          payload:
            op: c
            source: {}
            after: {id: 1, email: The quick brown fox jumps over the lazy dog, total: /2o=, due: 1, scan: null}
      - {key: {id: 1}, value: {op: d, source: {}, before: {id: 1}}}
      - {key: {id: 1}, value: null}
    expect:
      records:
        - key: "1"
          value:
            id: 1
            email: f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8
            total: -1.50
            due: "1970-01-02"
            __op: c
        - {key: "1", value: null}
      discards: 1

  - name: a row whose column has another name stops the router
    input: [{value: {schema: {type: struct, fields: []}, payload: {op: c, source: {}, after: {id: 1, mail: a}}}}]
    expect:
      error: there is no field `email`

# One module in each language must pass these. It does what a record's `do` header says.
modules:
  - {use: module.wasm, config: {greeting: hello}}
cases:
  - name: every hook runs, in order
    input:
      - {topic: in, partition: 2, offset: 7, key: k, value: four, headers: {do: forward}}
    expect:
      records:
        - topic: elsewhere
          partition: 2
          headers: {do: forward, consumed: in, sent: elsewhere}
      logs:
        - configured with hello
        - acknowledged in/2/7 as elsewhere/2/0 with 1+4 bytes
        - committed in/2/8
        - closed
      counters: {acknowledged: 1}

  - name: configure can refuse
    modules: [{use: module.wasm, config: {greeting: goodbye}}]
    expect:
      error: no goodbyes

  - name: keep leaves binary values, tombstones, empty keys and repeated headers as they are
    input:
      - {key_base64: /wA=, value_base64: AAAA/w==, timestamp: 1700000000847}
      - {key: "", value: null}
      - key: null
        value: ""
        headers: [{key: h, value: 1}, {key: h, value: 2}, {key: n, value: null}, {key: b, value_base64: /wA=}]
    expect:
      records:
        - {key_base64: /wA=, value_base64: AAAA/w==, timestamp: 1700000000847}
        - {key: "", value: null, timestamp: null}
        - key: null
          value: ""
          headers:
            - {key: h, value: 1}
            - {key: h, value: 2}
            - {key: n, value: null}
            - {key: b, value_base64: /wA=}
            - {key: consumed, value: test}
            - {key: sent, value: nowhere}

  - name: a hook sees all of a record, and null is not empty
    input:
      - topic: in
        partition: 3
        offset: 5000000000
        timestamp: 1700000000847
        key: ""
        value: null
        headers: [{key: do, value: keep}, {key: é, value: null}, {key: do, value: describe}]
      - {value: "", headers: {do: describe, e: ""}}
    expect:
      records:
        - value: in 3 5000000000 1700000000847 0 -1 do:4 é:-1 do:8 consumed:2
        - value: test 0 0 -1 -1 0 do:8 e:0 consumed:4

  - name: every edit
    partitions: {hashed: 25, spread: 1}
    input:
      - {partition: 9, key: k, value: v, headers: [{key: do, value: split}, {key: h, value: 1}, {key: h, value: 2}]}
    expect:
      records:
        - topic: first
          partition: 4
          timestamp: 1700000000001
          key: ключ
          value: значение
          headers: {h: 3, n: null, sent: first}
        - {topic: hashed, partition: 5, key: null, value: null}
        - {topic: spread, partition: 0, key: "", value: ""}

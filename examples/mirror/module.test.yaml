config: router.yaml
cases:
  - name: a record keeps its topic's name and all else
    input:
      - {topic: orders.eu, partition: 3, key: k, value_base64: /wA=, timestamp: 1700000000847, headers: {h: "1"}}
      - {topic: orders.us, key: k, value: null}
    expect:
      records:
        - {topic: orders.eu, partition: 3, key: k, value_base64: /wA=, timestamp: 1700000000847, headers: {h: "1"}}
        - {topic: orders.us, key: k, value: null}

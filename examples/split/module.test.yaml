config: router.yaml
cases:
  - name: each item is a record, in order, with the order's metadata
    input:
      - {key: o1, partition: 2, timestamp: 1700000000847, headers: {h: "1"}, value: {items: [{a: 1}, {a: 2}]}}
    expect:
      records:
        - {key: o1, partition: 2, timestamp: 1700000000847, headers: {h: "1"}, value: {a: 1}}
        - {key: o1, partition: 2, timestamp: 1700000000847, headers: {h: "1"}, value: {a: 2}}

config: router.yaml
cases:
  - name: a good order and a tombstone pass
    input:
      - {value: {id: 1, total: 9.50, paid: 0, customer: {country: DE}}}
      - {key: "1", value: null}
    expect:
      records: [{topic: orders-checked, headers: {}}, {topic: orders-checked}]

  - name: an order that breaks the schema or a rule is quarantined with the reason
    input:
      - {value: {id: 2, total: -1, paid: -1, customer: {country: DE}}}
      - {value: {id: 3, total: 1, paid: 2, customer: {country: DE}}}
    expect:
      records:
        - topic: orders-quarantine
          headers:
            router.invalid: "`/total` breaks the rule `minimum` at `#/properties/total/minimum`: it is less than the minimum of 0"
        - topic: orders-quarantine
          headers:
            router.invalid: "it breaks `rules[0]`: more was paid than the total"

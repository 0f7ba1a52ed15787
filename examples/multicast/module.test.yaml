config: router.yaml
cases:
  - name: an error goes everywhere, and to each topic once
    input: [{value_base64: /wA=, headers: {type: error, user: "7"}}]
    expect:
      records: [{topic: alerts}, {topic: audit}, {topic: archive, value_base64: /wA=}]

  - name: anything else is only archived
    input: [{value: hello}]
    expect:
      records: [{topic: archive}]

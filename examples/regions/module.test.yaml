config: router.yaml
cases:
  - name: a customer and its deletion go only to its own region
    input:
      - {key: "1", value: '{"name":"a"}', headers: {region: eu}}
      - {key: "2", value: '{"name":"b"}', headers: {region: us}}
      - {key: "1", value: null, headers: {region: eu}}
    expect:
      records:
        - {topic: "eu:customers", key: "1", value: '{"name":"a"}'}
        - {topic: "us:customers", key: "2"}
        - {topic: "eu:customers", key: "1", value: null}
  - name: one without a region stays where it is, as a dead letter
    input: [{key: "3", value: null}]
    expect:
      records: []
      dead_letters: [{key: "3"}]

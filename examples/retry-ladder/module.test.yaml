config: router.yaml
now: 2026-01-31T09:00:00Z
cases:
  - name: a first failure waits a minute from now
    input: [{key: "7", value: {id: 7}, timestamp: 2026-01-30T09:00:00Z}]
    expect:
      records: [{topic: orders-retry-1m, key: "7", value: {id: 7}, headers: {retries: "1"}, timestamp: 2026-01-31T09:00:00Z}]

  - name: a second failure waits ten
    input: [{value: {id: 7}, headers: {retries: "1"}}]
    expect:
      records: [{topic: orders-retry-10m, headers: {retries: "2"}}]

  - name: a third failure is a dead letter
    input: [{value: {id: 7}, headers: {retries: "2"}}]
    expect:
      dead_letters: [{error: it matches no case}]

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

  - name: a rung holds an order for its delay, also over a restart
    config: rung.yaml
    env: {DELAY: 1m}
    input:
      - {key: due, value: {id: 7}, timestamp: 2026-01-31T09:00:00Z}
      - advance: 59s
      - {key: waiting, value: {id: 8}, timestamp: 2026-01-31T09:00:59Z}
      - restart: true
      - advance: 1s
    expect:
      records: [{topic: orders, key: due}]

config: router.yaml
now: 2026-01-01T12:00:30Z
cases:
  - name: a record lives as long as its header says, or an hour
    input:
      - {value: stale, timestamp: 2026-01-01T12:00:00Z, headers: {ttl: 20}}
      - {value: fresh, timestamp: 2026-01-01T12:00:20Z, headers: {ttl: 20}}
      - {value: ancient, timestamp: 2026-01-01T10:00:00Z}
    expect:
      records: [{value: fresh}]
      dead_letters:
        - {value: stale, error: expired 10000 ms ago}
        - {value: ancient}
      logs: ["`quotes-fresh`: sent=1 acknowledged=1 failed=0"]

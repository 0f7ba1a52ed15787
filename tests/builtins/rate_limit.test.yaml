modules:
  - {use: builtin:rate_limit, config: {id: value.tenant, records: 2, per: 1m}}
now: 2026-01-01T12:00:00Z
cases:
  - name: each id has its own records, for a minute from its first
    input:
      - {key: a1, value: {tenant: a}}
      - advance: 30s
      - {key: a2, value: {tenant: a}}
      - {key: a3, value: {tenant: a}}
      - {key: b1, value: {tenant: b}}
      - {key: b2, value: {tenant: b}}
      - restart: true
      - {key: a4, value: {tenant: a}}
      - advance: 30s
      - {key: a5, value: {tenant: a}}
      - {key: b3, value: {tenant: b}}
    expect:
      records: [{key: a1}, {key: a2}, {key: b1}, {key: b2}, {key: a5}]
      discards: 3

  - name: without an id the limit is the partition's, and tombstones pass
    modules: [{use: builtin:rate_limit, config: {records: 1, per: 1s, over: dead_letter}}]
    input: [{key: a, value: x}, {key: b, value: x}, {key: c, value: null}, {key: d, value: x, partition: 1}]
    expect:
      records: [{key: a}, {key: c}, {key: d}]
      dead_letters: [{key: b, error: it is over the limit of 1 records in 1s}]

  - name: one timestamp that is far ahead does not shut its id out
    input:
      - {key: a, value: {tenant: other}, timestamp: 2020-01-01T00:00:00Z}
      - {key: b, value: {tenant: other}, timestamp: 2020-01-01T00:00:00Z}
      - {key: c, value: {tenant: a}, timestamp: 2025-01-01T00:00:00Z}
      - {key: d, value: {tenant: a}, timestamp: 2020-01-01T00:00:01Z}
      - {key: e, value: {tenant: a}, timestamp: 2020-01-01T00:02:00Z}
    expect:
      records: [{key: a}, {key: b}, {key: c}, {key: d}, {key: e}]

  - name: a limit of no records is refused
    modules: [{use: builtin:rate_limit, config: {records: 0, per: 1s}}]
    expect:
      error: "records: it is 0"

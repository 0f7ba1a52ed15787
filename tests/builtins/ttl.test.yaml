now: 1970-01-01T00:01:40Z
cases:
  - name: it expires after its last millisecond, and the last header wins
    module: builtin:ttl
    input:
      - {value: a, timestamp: 80000, headers: {ttl: 20}}
      - {value: b, timestamp: 79999, headers: {ttl: 20}}
      - {value: c, timestamp: 99000, headers: [{key: ttl, value: 20}, {key: ttl, value: 0.5}]}
      - {value: d, timestamp: 1}
      - {value: e, timestamp: 1, headers: {ttl: 99999999999999999999999}}
    expect: {records: [{value: a}, {value: d}, {value: e}], dead_letters: [{value: b, cause: verdict}, {value: c}]}

  - name: an unreadable header or a missing timestamp is a failure
    module: builtin:ttl
    input:
      - {value: a, timestamp: 1, headers: {ttl: soon}}
      - {value: a, timestamp: 1, headers: {ttl: -1}}
      - {value: a, timestamp: 1, headers: {ttl: null}}
      - {value: a, headers: {ttl: 1}}
    expect: {dead_letters: [{cause: error}, {cause: error}, {cause: error}, {error: no timestamp}]}

  - name: every option
    modules: [{use: "builtin:ttl", config: {header: life, unit: ms, default: "500", expired: discard}}]
    input: [{value: a, timestamp: 99000}, {value: b, timestamp: 99000, headers: {life: 2000}}]
    expect: {records: [{value: b}], discards: 1}

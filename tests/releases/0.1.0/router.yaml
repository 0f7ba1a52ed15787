input:
  kafka:
    brokers: ${KAFKA_BROKERS}
    topics: ['${SOURCE:-trades}']
    start: earliest
    out_of_range: stop
    commit_interval: 200ms
    properties: {session.timeout.ms: 30000}
modules:
  - use: builtin:ttl
    config: {header: ttl, unit: s, expired: dead_letter}
  - use: builtin:switch
    name: nyse
    config:
      cases: [{when: 'value.market == "nyse" && value.price > 100'}]
      otherwise: discard
      tombstones: discard
  - use: builtin:map
    config:
      headers: {market: value.market}
      set: {account: 'value.account.size() > 0 ? "masked" : ""'}
      remove: [market]
  - use: builtin:rekey
    config: {fields: [symbol], key_format: string, remove_from_value: true}
  - use: builtin:fields
    config: {default_partition: 0, headers: {release: first}, output_format: json}
  - use: guests/rust.wasm
    config: {greeting: hello}
    on_error: dead_letter
    limits: {time: 5s, memory: 64MiB}
  - use: builtin:stats
output:
  kafka:
    topic: ${DESTINATION:-trades-nyse}
    partitioner: preserve
    compression: zstd
    headers: {include: ['.*'], exclude: [consumed, sent]}
    allowed_topics: ['.*']
    allow_loops: false
    unknown_topic: fail
    properties: {linger.ms: 1}
on_error: dead_letter
dead_letter: {topic: '${DEAD:-trades-dlq}', cluster: input, omit_value: oversize}
delivery: at_least_once
workers: 1
drain_timeout: 30s
reload: {watch: true, probation: 100}
limits:
  in_flight: 32MiB
  time: 5s
  memory: 256MiB
  stack: 1MiB
  copies: 100
  record_size: 16MiB
  topics: 100
  counters: 100
  log_rate: 100
  module_size: 128MiB
  line_length: 16MiB

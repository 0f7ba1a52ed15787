input:
  kafka:
    brokers: ${KAFKA_BROKERS}
    topics: ['${SOURCE:-trades}']
    max_rate: 5000
tables:
  customers: {file: customers.jsonl, format: json}
modules:
  - use: builtin:validate
    config:
      schema: {type: object, required: [symbol]}
      rules: [{check: value.price > 0, message: it has no price}]
      invalid: dead_letter
  - use: builtin:dedupe
    config: {id: value.symbol, within: 1h, duplicates: discard}
  - use: builtin:rate_limit
    config: {id: value.market, records: 100, per: 1m, over: dead_letter}
  - use: builtin:map
    config:
      key: value.symbol
      headers: {tier: 'lookup("customers", value.account).?tier.orValue("none")'}
      replace: {account: '"masked"', price: 'round(decimal(current) * 2, 2)'}
  - use: guests/rust.wasm
    config: {greeting: hello}
output:
  kafka:
    topic: ${DESTINATION:-trades-nyse}
    compression: preserve
    headers: {exclude: [consumed, sent]}
dead_letter: {topic: '${DEAD:-trades-dlq}'}
data_path: batches
reload: {max_error_rate: 0.5}
limits: {batch_size: 64MiB, tables: 16MiB, state: 16MiB}

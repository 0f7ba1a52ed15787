now: 2026-01-01T00:00:00Z
cases:
  - name: a trade passes once an hour, with its customer's tier
    config: router.yaml
    input:
      - {value: &trade '{"market":"nyse","symbol":"AAPL","price":101.505,"account":"7"}'}
      - restart: true
      - {value: *trade}
      - {table: customers, key: "7", value: {tier: silver}}
      - advance: 2h
      - {value: *trade}
      - {value: {market: nyse, price: 1}}
    expect:
      records:
        - {key: AAPL, headers: {tier: gold}, value: '{"market":"nyse","symbol":"AAPL","price":203.01,"account":"masked"}'}
        - {key: AAPL, headers: {tier: silver}}
      discards: 1
      dead_letters: [{cause: verdict, error: symbol}]

  - name: a value stays in its schema
    tables:
      masks: [{key: email, value: '"***"'}]
    schemas:
      - {id: 1, format: PROTOBUF, text: 'syntax = "proto3"; message Order { int64 id = 1; string email = 2; }'}
    modules:
      - use: builtin:map
        config: {format: registry, replace: {email: 'lookup("masks", "email")'}}
    input: [{value_schema: 1, value: {id: 7, email: a@example.com}}]
    expect:
      records: [{value_schema: {id: 1, message: Order, id_in: frame}, value: {id: 7, email: "***"}}]

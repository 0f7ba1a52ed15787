config: router.yaml
now: 2026-01-01T00:01:00Z
cases:
  - name: a large NYSE trade is masked and keyed by its symbol
    input:
      - {value: '{"market":"nyse","symbol":"AAPL","price":101.50,"account":"7"}', timestamp: 1700000000847}
      - {value: {market: nyse, symbol: F, price: 9, account: "7"}}
      - {key: gone, value: null}
    expect:
      records:
        - topic: trades-nyse
          partition: 0
          timestamp: 1700000000847
          key: AAPL
          value: '{"price":101.50,"account":"masked"}'
          headers: {market: nyse, release: first}
      discards: 2
      logs: ["sent=1 acknowledged=1 failed=0"]

  - name: what has expired or is not JSON becomes a dead letter
    input:
      - {value: "{}", timestamp: 2026-01-01T00:00:00Z, headers: {ttl: "20"}}
      - {value_base64: /w==}
    expect:
      dead_letters: [{cause: verdict}, {cause: error, value_base64: /w==}]

config: router.yaml
cases:
  - name: keeps NYSE trades, whole, and discards the others
    input:
      - {key: AAPL, value: {marketid: nyse, price: 189.5}, headers: {desk: "7"}}
      - {key: MSFT, value: {marketid: nasdaq, price: 411.2}}
    expect:
      records:
        - {topic: trades-nyse, key: AAPL, value: {marketid: nyse, price: 189.5}, headers: {desk: "7"}}
      discards: 1

  - name: keeps tombstones
    input:
      - {key: AAPL, value: null}
    expect:
      records:
        - {key: AAPL, value: null}

config: router.yaml
cases:
  - name: keeps what matches, byte for byte
    input:
      - {key: AAPL, value: '{"marketid": "nyse", "price": 189.50}'}
      - {key: F, value: {marketid: nyse, price: 12}}
      - {key: MSFT, value: {marketid: nasdaq, price: 411}}
    expect:
      records: [{topic: trades-nyse, key: AAPL, value: '{"marketid": "nyse", "price": 189.50}'}]
      discards: 2

  - name: a record without the field does not match, and a delete passes
    input:
      - {key: X, value: {marketid: nyse}}
      - {key: AAPL, value: null}
    expect:
      records: [{key: AAPL, value: null}]
      discards: 1

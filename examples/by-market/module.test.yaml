config: router.yaml
cases:
  - name: each market has its topic
    input:
      - {key: AAPL, value: {marketid: nyse}}
      - {key: MSFT, value: {marketid: nasdaq}}
      - {key: BP, value: {marketid: lse}}
    expect:
      records:
        - {key: AAPL, topic: trades-nyse}
        - {key: MSFT, topic: trades-nasdaq}
      discards: 1

  - name: a delete reaches every topic
    input:
      - {key: AAPL, value: null}
    expect:
      records:
        - {key: AAPL, value: null, topic: trades-nasdaq}
        - {key: AAPL, value: null, topic: trades-nyse}

  - name: a value that is not JSON becomes a dead letter
    input:
      - {value: nyse}
    expect:
      dead_letters:
        - {topic: trades-dlq, cause: error, value: nyse}

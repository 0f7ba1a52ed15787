config: router.yaml
cases:
  - name: each market has its topic, and an unknown one is kept for later
    input:
      - {key: AAPL, value: {marketid: nyse}}
      - {key: MSFT, value: {marketid: nasdaq}}
      - {key: BP, value: {marketid: lse}}
    expect:
      records:
        - {key: AAPL, topic: trades-nyse}
        - {key: MSFT, topic: trades-nasdaq}
      dead_letters: [{key: BP, cause: verdict, error: matches no case}]

  - name: a delete reaches every topic
    input: [{key: AAPL, value: null}]
    expect:
      records:
        - {topic: trades-nyse, value: null}
        - {topic: trades-nasdaq, value: null}

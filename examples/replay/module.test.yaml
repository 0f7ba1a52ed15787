config: router.yaml
cases:
  - name: a dead letter goes where it was headed, as it was read
    input:
      - key: AAPL
        value: trade
        headers: {desk: "7", router.cause: rejected, router.destination: trades-nyse, router.source.timestamp: "1700000000847"}
    expect:
      records:
        - {topic: trades-nyse, key: AAPL, value: trade, timestamp: 1700000000847, headers: {desk: "7"}}

  - name: one whose value was omitted, or that was headed nowhere, is refused
    input:
      - {value: "", headers: {router.destination: trades-nyse, router.source.timestamp: "", router.omitted: "2000000"}}
      - {value: trade, headers: {router.destination: "", router.source.timestamp: ""}}
    expect:
      dead_letters: [{value: ""}, {value: trade}]

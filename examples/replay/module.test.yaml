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

  - name: one that was headed nowhere yet goes back to where it was first read
    input:
      - {value: once, headers: {router.destination: "", router.source.topic: trades, router.source.timestamp: ""}}
      - value: twice
        headers:
          router.destination: ""
          router.source.topic: trades-retry
          router.source.timestamp: "2000"
          router.origin.topic: trades
          router.origin.timestamp: "1000"
    expect:
      records: [{topic: trades, value: once}, {topic: trades, value: twice, timestamp: 1000}]

  - name: one that a module failed goes back too, so that it passes no module by
    input:
      - value: clear text
        headers: {router.module: mask, router.destination: masked, router.source.topic: trades, router.source.timestamp: ""}
    expect:
      records: [{topic: trades, value: clear text}]

  - name: one whose value was omitted, or that is no dead letter, is refused
    input:
      - {value: "", headers: {router.destination: trades-nyse, router.source.timestamp: "", router.omitted: "2000000"}}
      - {value: trade}
    expect:
      dead_letters: [{value: ""}, {value: trade}]

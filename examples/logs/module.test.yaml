config: router.yaml
partitions: {logs.audit: 25}
cases:
  - name: a line names its topic, and its host chooses the partition
    input:
      - value: {topic: logs.audit, host: mk-123456, time: "14/Nov/2023:22:13:20 +0000", log: {level: warn}, user: {password: x}}
    expect:
      records:
        - topic: logs.audit
          partition: 5
          timestamp: 1700000000000
          headers: {level: warn}
          value: {host: mk-123456, time: "14/Nov/2023:22:13:20 +0000", log: {level: warn}, user: {}, tag: logs.app}

  - name: the tag is the last resort, and a line cannot go just anywhere
    input:
      - {value: {time: "14/Nov/2023:22:13:20 +0000"}}
      - {value: {time: "14/Nov/2023:22:13:20 +0000", topic: payments}}
    expect:
      records: [{topic: logs.app}]
      dead_letters: [{cause: topic_not_allowed}]

config: router.yaml
cases:
  - name: an event that is sent again is dropped for an hour, also after a restart
    input:
      - {key: first, value: {event_id: a}}
      - {key: retry, value: {event_id: a}}
      - restart: true
      - {key: late-retry, value: {event_id: a}}
      - advance: 1h
      - {key: anew, value: {event_id: a}}
    expect:
      records: [{key: first}, {key: anew}]
      discards: 2

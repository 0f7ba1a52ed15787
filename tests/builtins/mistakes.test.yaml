cases:
  - name: a path to remove that is never there gets a warning
    modules: [{use: "builtin:map", config: {remove: [after.snn]}}]
    input: [{value: {after: {id: 1, ssn: "1"}}}]
    expect:
      records: [{value: {after: {id: 1, ssn: "1"}}}]
      logs: ["`after.snn` is missing from every record so far (1 record); the nearest name seen is `ssn`"]

  - name: the parent of a path to set gets one
    modules: [{use: "builtin:map", config: {set: {afetr.ssn: "''"}}}]
    input: [{value: {after: {ssn: "1"}}}]
    expect: {records: [{value: {after: {ssn: "1"}}}], logs: ["the nearest name seen is `after`"]}

  - name: a field of a new key gets one
    modules: [{use: "builtin:rekey", config: {fields: userId}}]
    input: [{value: {user_id: 1, n: 2}}]
    expect: {records: [{key: null}], logs: ["the nearest name seen is `user_id`"]}

  - name: a field that names the topic gets one
    modules: [{use: "builtin:fields", config: {topic_key: Channel, default_topic: rest}}]
    input: [{value: {channel: a}}]
    expect: {records: [{topic: rest}], logs: ["the nearest name seen is `channel`"]}

  - name: a topic that can only be a number is refused
    modules: [{use: "builtin:map", config: {topic: partition}}]
    expect: {error: "topic: it gives a value of the type `int`"}

  - name: a condition that was left empty is refused
    modules: [{use: "builtin:map", config: {when: null, value: null}}]
    expect: {error: "when: it is empty"}

  - name: a destination that was left empty is refused
    modules: [{use: "builtin:switch", config: {cases: [{when: "true"}, {when: "true", to: null}], otherwise: keep}}]
    expect: {error: "cases[1].to: it is empty"}

  - name: a no-break space in a time is named
    modules: [{use: "builtin:fields", config: {time_source: record, time_format: "%F %T"}}]
    input: [{value: {time: "2023-11-14\u00a0x"}}]
    expect: {dead_letters: [{error: "the field `time`, which holds a no-break space"}]}

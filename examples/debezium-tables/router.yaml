input:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic_pattern: 'db\.(changes|.+_s\d+)'
    group: debezium-tables
modules:
  - name: merge-shards
    use: builtin:map
    config:
      when: topic.matches("_s[0-9]+$")
      topic: regex_replace(topic, "_s[0-9]+$", "")
  - name: by-table
    use: builtin:map
    config:
      when: topic == "db.changes" && value != null
      topic: '"db." + value.?payload.orValue(value).source.table'
  - name: deletes-by-table
    use: builtin:map
    config:
      when: topic == "db.changes" && value == null
      topic: >-
        from_json(key).?payload.orValue(from_json(key)).__dbz__physicalTableIdentifier.regex_replace("^.*[.]", "db.")
output:
  kafka:
    partitioner: murmur2
    allowed_topics: ['db\..+']
    unknown_topic: create

input: {kafka: {brokers: "b:1", topic_pattern: "trades.(eu"}}
#| error: router.yaml:1: `input.kafka.topic_pattern`: "trades.(eu" is not a regular expression: unclosed group

output:
  kafka: {brokers: "b:1", properties: {lingr.ms: 5}}
#| error: router.yaml:2: librdkafka has no property `lingr.ms`
#|   help: did you mean `linger.ms`?

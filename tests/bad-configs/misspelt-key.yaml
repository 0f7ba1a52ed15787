output:
  kafka:
    topic: a
    partitoner: murmur2
#| error: router.yaml:4: unknown key `output.kafka.partitoner`
#|   help: did you mean `partitioner`?

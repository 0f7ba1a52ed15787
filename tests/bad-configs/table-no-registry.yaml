input: {kafka: {brokers: localhost:1, topics: [orders]}}
tables:
  customers: {topic: customers, format: avro}
#| error: router.yaml:3: the table `customers` has a format that needs a schema registry
#|   help: add `schema_registry`

tables:
  customers: {topic: customers}
#| error: router.yaml:2: the table `customers` is a topic, but the job has no Kafka at either end
#|   help: give it a `file`, or give the job `input.kafka`

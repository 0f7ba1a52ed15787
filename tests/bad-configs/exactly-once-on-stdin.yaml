delivery: exactly_once
#| error: router.yaml:1: `exactly_once` needs Kafka at both ends, because a pipe takes no part in a transaction
#|   help: give `--from TOPIC` and `--to TOPIC`, or use `at_least_once`

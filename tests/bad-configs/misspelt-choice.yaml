output: {kafka: {compression: lz5}}
#| error: router.yaml:1: `output.kafka.compression`: `lz5` is not one of the choices
#|   help: did you mean `lz4`?

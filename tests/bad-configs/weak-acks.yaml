output:
  kafka:
    brokers: b:1
    properties:
      request.required.acks: 1
#| error: router.yaml:5: the property `request.required.acks` is refused: a write that not every replica has could be lost
#|   help: remove it

workers: 0
#| error: router.yaml:1: `workers`: 0 is out of range
#|   help: use a positive number, not too large

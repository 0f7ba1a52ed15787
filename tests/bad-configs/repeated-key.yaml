workers: 1
workers: 2
#| error: router.yaml:2: the key `workers` is given twice
#|   help: remove one

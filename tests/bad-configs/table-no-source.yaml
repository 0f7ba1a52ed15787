tables:
  customers: {format: json}
#| error: router.yaml:2: the table `customers` needs either `topic` or `file`
#|   help: give just one of them

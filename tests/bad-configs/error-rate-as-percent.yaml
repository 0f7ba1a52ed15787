reload: {max_error_rate: 50}
#| error: router.yaml:1: `max_error_rate` is out of range
#|   help: use 0 to 1, as in 0.5 for half

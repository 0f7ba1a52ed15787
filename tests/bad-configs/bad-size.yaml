limits: {in_flight: lots}
#| error: router.yaml:1: `limits.in_flight`: `lots` is not a size between 1B and 1TiB; write it like `64MiB`

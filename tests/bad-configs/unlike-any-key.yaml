reload:
  zzz: 1
#| error: router.yaml:2: unknown key `reload.zzz`
#|   help: use one of `watch`, `probation`, `max_error_rate`

drain_timeout: 30
#| error: router.yaml:1: `drain_timeout`: `30` is not a duration between 1ms and 24h; write it like `250ms` or `30s`

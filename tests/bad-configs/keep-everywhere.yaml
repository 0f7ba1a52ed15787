on_error: keep
#| error: router.yaml:1: `keep` is a policy for one module, not for the whole router
#|   help: set `on_error: keep` on the module in the config, or use `stop`, `dead_letter` or `discard`

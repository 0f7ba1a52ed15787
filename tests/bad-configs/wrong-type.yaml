reload:
  watch: sometimes
#| error: router.yaml:2: `reload.watch` must be `true` or `false`

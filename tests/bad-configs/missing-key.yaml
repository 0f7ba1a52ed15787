modules:
  - name: first
#| error: router.yaml:2: `modules[0]`: the key `use` is missing

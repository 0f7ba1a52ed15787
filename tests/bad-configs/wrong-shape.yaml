modules:
  use: filter.wasm
#| error: router.yaml:2: `modules` must be a list, not a map

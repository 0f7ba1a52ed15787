modules:
  - use: filter.wasm
    on_error: dead_letter
#| error: router.yaml:3: `on_error` is `dead_letter`, but there is no dead-letter topic
#|   help: give `--dead-letter TOPIC`, or `dead_letter.topic`

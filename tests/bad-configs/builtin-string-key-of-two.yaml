modules:
  - use: builtin:rekey
    config:
      fields: [a, b]
      key_format: string
#| error: router.yaml:5: the module `rekey` refuses its config: key_format: `string` takes one field
#|   help: use `json` or `avro`, or join them with `builtin:map`

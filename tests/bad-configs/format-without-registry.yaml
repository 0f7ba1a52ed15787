modules:
  - use: builtin:switch
    config: {format: registry, cases: [{when: value.paid}], otherwise: discard}
#| error: router.yaml:3: this format needs a schema registry
#|   help: add `schema_registry: {url: …}` or `--schema-registry URL`; Protobuf with no frame takes `proto`

modules:
  - use: builtin:fields
    config:
      format: msgpak
#| error: router.yaml:4: the module `fields` refuses its config: format: this is not one of its choices
#|   help: did you mean `msgpack`?

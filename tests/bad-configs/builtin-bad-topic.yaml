modules:
  - use: builtin:fields
    config:
      default_topic: my logs
#| error: router.yaml:2: the module `fields` refuses its config: "my logs" is not a topic name; use 1 to 249 letters, digits, `.`, `_` or `-`
#|   help: correct its `config`, or its `--set KEY=VALUE`

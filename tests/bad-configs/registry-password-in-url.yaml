schema_registry:
  url: https://user:hunter2@registry.invalid
#| error: router.yaml:2: this URL has an `@`
#|   help: give credentials under their own keys

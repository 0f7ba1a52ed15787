modules:
  - use: builtin:map
    config:
      key: value.id
      set:
        after.ssn: sha265(value.after.ssn)
#| error: router.yaml:6: the module `map` refuses its config: set.after.ssn: there is no function `sha265` that is called this way
#|   help: see docs/expressions.md

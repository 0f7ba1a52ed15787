modules:
  - use: builtin:switch
    config:
      cases: [{when: value.a > 1}]
#| error: router.yaml:2: the module `switch` refuses its config: it needs `otherwise`, for the records that match no case
#|   help: write `otherwise: discard`, `keep`, `dead_letter` or `{to: TOPIC}`

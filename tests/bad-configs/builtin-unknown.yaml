modules:
  - use: builtin:swich
#| error: router.yaml:2: there is no built-in module `swich`
#|   help: did you mean `builtin:switch`?

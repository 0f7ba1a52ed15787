modules:
  - use: builtin:switch
    config: {}
#| error: router.yaml:3: this is not YAML: mapping values are not allowed in this context
#|   help: line 2 holds a no-break space; write an ordinary space there

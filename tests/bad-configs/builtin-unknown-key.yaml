modules:
  - use: builtin:switch
    config:
      cases:
        - when: "true"
          too: alerts
      otherwise: keep
#| error: router.yaml:6: the module `switch` refuses its config: cases[0].too: there is no such key
#|   help: did you mean `to`?

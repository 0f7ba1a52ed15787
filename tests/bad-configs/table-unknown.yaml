tables:
  customers: {file: customers.jsonl}
modules:
  - use: builtin:switch
    config:
      cases:
        - when: lookup("custmers", key) != null
      otherwise: discard
#| error: router.yaml:7: the module `switch` refuses its config: cases[0].when: there is no table `custmers`
#|   help: did you mean `customers`?

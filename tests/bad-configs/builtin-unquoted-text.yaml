modules:
  - use: builtin:map
    config:
      topic: orders
#| error: router.yaml:4: the module `map` refuses its config: topic: there is no variable `orders`
#|   help: a field is `value.orders`, and text is '"orders"'; the variables are `value`, `key`, `headers`, `topic`, `destination`, `partition`, `offset`, `timestamp`

input:
  kafka:
    brokers: ${NO_SUCH_VARIABLE}
#| error: router.yaml:3: the variable `NO_SUCH_VARIABLE` is not set
#|   help: export it, put it in a file for `--env-file`, or write `${NO_SUCH_VARIABLE:-default}`

# Nothing yet.
#| error: the config `router.yaml` is empty
#|   help: give it `input`, `modules` and `output`

input:
	kafka: {}
#| error: router.yaml:2: this is not YAML: tabs disallowed within this context (block indentation)
#|   help: indent with spaces, and quote a value that holds `: `, `#` or braces, as in "${VAR}"

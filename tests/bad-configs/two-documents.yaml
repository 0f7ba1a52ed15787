workers: 1
---
workers: 2
#| error: router.yaml:3: the file has a second YAML document
#|   help: remove the `---` line, or give each router its own file

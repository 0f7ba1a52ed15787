schema_registry:
  url: https://registry.invalid
  tls: {ca: ca.pem}
#| error: router.yaml:3: cannot read `ca.pem`: No such file or directory (os error 2)
#|   help: check the path, which is relative to the config

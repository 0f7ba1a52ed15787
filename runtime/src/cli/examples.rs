//! The examples at the end of each `--help`.

pub const ROUTER: &str = "\
Start with:
  router demo
  router new my-filter --lang python";

pub const RUN: &str = "\
Examples:
  Try a module on a file:
    router run --module filter.wasm < trades.jsonl
  Filter with no code:
    router run --where 'value.price>100' < trades.jsonl
  Route one topic to another:
    router run --module filter.wasm --brokers localhost:9092 --from trades --to trades-nyse
  Look at an hour of a topic, without moving any group:
    router run --brokers localhost:9092 --from trades --output-format records \\
      --start 2026-01-31T09:00:00Z --end 2026-01-31T10:00:00Z
  Print a topic of Avro or Protobuf as JSON:
    router run --brokers localhost:9092 --from orders --format registry --schema-registry http://localhost:8081
  Run a config:
    router run router.yaml --env-file .env
  Run each config of a folder as a job:
    router run jobs/ --admin 127.0.0.1:9464";

pub const DEMO: &str = "\
Examples:
  router demo
  router demo --module module.wasm --keep-running    # shows the trades again after each build";

pub const NEW: &str = "\
Examples:
  router new my-filter
  router new my-filter --lang go";

pub const BUILD: &str = "\
Examples:
  router build
  router build my-filter";

pub const TEST: &str = "\
Examples:
  router test
  router test module.test.yaml more-tests/

A test file:
  module: module.wasm
  cases:
    - name: keeps NYSE trades
      input:
        - {key: AAPL, value: {marketid: nyse}}
        - {key: BP, value: {marketid: lse}}
      expect:
        records: [{key: AAPL}]
        discards: 1";

pub const LINT: &str = "\
Examples:
  router lint
  router lint staging.yaml production.yaml --env-file .env
  router lint jobs/    # also finds jobs that share a group or make a loop";

pub const INSPECT: &str = "\
Examples:
  router inspect module.wasm
  router inspect by_market.wasm --set topics.nyse=trades-nyse";

pub const DIFF: &str = "\
Examples:
  router diff old.wasm new.wasm < trades.jsonl
  router diff old.wasm new.wasm --brokers localhost:9092 --from trades --start 2026-01-31T09:00:00Z
  router diff router.yaml next.yaml --input-format records < sample.jsonl";

pub const EXPLAIN: &str = "\
Examples:
  router explain router.yaml < trade.json
  router explain router.yaml --at trades:2:41";

pub const DLQ: &str = "\
Examples:
  router dlq list router.yaml
  router dlq list router.yaml --cause trap --records
  router dlq replay router.yaml --since 2026-01-31T09:00:00Z --dry-run
  router dlq replay router.yaml";

pub const OFFSETS: &str = "\
Examples:
  router offsets show router.yaml
  router offsets reset router.yaml --to 2026-01-31T09:00:00Z
  router offsets reset router.yaml --to trades:2:42 --execute";

pub const PUSH: &str = "\
Example:
  router push module.wasm oci://registry.example.com/team/filter:1.4

It logs in with what `docker login` has stored.";

pub const SCHEMA: &str = "\
Example:
  router schema > router.schema.json

Then start the config with:
  # yaml-language-server: $schema=router.schema.json";

pub const COMPLETIONS: &str = "\
Examples:
  router completions bash > ~/.local/share/bash-completion/completions/router
  router completions fish > ~/.config/fish/completions/router.fish";

//! The commands around a module: `test`, `lint`, `inspect`, `schema` and `completions`.

use std::fs;

use sha2::{Digest, Sha256};
use wasm_router_tests::{Finished, Router, module, root};

fn with_module(router: Router, name: &str) -> Router {
    router.file("m.wasm", fs::read(module(name)).unwrap())
}

fn test(name: &str, cases: &str) -> Finished {
    with_module(Router::new("test"), name).file("m.test.yaml", cases).run()
}

#[test]
fn every_example_passes_its_cases_and_lints() {
    for example in fs::read_dir(root().join("examples")).unwrap().map(|entry| entry.unwrap().path()) {
        Router::new("test").arg(example.to_str().unwrap()).run().succeeds();
        let config = Some(example.join("router.yaml")).filter(|it| it.exists()).unwrap_or(example);
        Router::new("lint").arg(config.to_str().unwrap()).run().succeeds();
    }
}

#[test]
fn a_mismatch_is_shown_field_by_field_and_exits_with_1() {
    let finished = test(
        "filter",
        "module: m.wasm
cases:
  - name: wrong fields
    input: [{key: a, value: {marketid: nyse}, headers: {h: 1}}]
    expect:
      records: [{key: b, value: {marketid: lse}, headers: {}, topic: test}]
      discards: 1
      counters: {seen: 2}
      logs: [hello]
  - name: wrong records
    input: [{key: a, value: broken}, {key: b, value: null}, {key: c, value: null}]
    expect:
      records: [{key: c}]
      error: stops
  - name: right, whatever the JSON's spacing and order
    input: [{value: '{ \"n\": 1, \"marketid\": \"nyse\" }'}]
    expect: {records: [{value: {marketid: nyse, n: 1}}]}
",
    );
    let expected = r#"FAIL  wrong fields (m.test.yaml:3)
      record 1, key:
        - expected 'b'
        + actual   'a'
      record 1, value:
        - expected '{"marketid":"lse"}'
        + actual   '{"marketid":"nyse"}'
      record 1, headers:
        - expected []
        + actual   [h='1']
      discards:
        - expected 1
        + actual   0
      counter seen:
        - expected 2
        + actual   0
      no log line says "hello", after those expected before it
FAIL  wrong records (m.test.yaml:10)
      the error:
        - expected one that says "stops"
        + actual   none
      records: expected 1, actual 2
        + extra    topic test, key 'b', value null, headers []
      dead letters: expected 0, actual 1
        + extra    topic dead-letters, key 'a', value 'broken', headers [] (error: the value is not JSON: it goes wrong at byte 0)
ok    right, whatever the JSON's spacing and order
1 passed, 2 failed
"#;
    assert_eq!((finished.status, finished.stdout.as_str()), (Some(1), expected));
}

#[test]
fn finding_no_case_is_a_failure_and_a_bad_file_is_named_by_its_line() {
    Router::new("test").run().fails(1, "found no cases");
    test("filter", "module: m.wasm\ncases: []").fails(1, "found no cases");
    Router::new("test nowhere").run().fails(2, "cannot read the test file `nowhere`");
    let case = |rest: &str| test("filter", &format!("module: m.wasm\ncases:\n  - name: n\n{rest}"));
    case("    input: [{value: v}]\n    expect: {recrods: []}").fails(2, "m.test.yaml:5: unknown key `expect.recrods`");
    case("    input: [{key: k}]\n    expect: {}").fails(2, "m.test.yaml:4: this record has no `value`");
    case("    expect: {}").fails(2, "it tests nothing");
    case("    module: no.wasm\n    input: [{value: v}]\n    expect: {error: no.wasm}")
        .fails(2, "m.test.yaml:4: cannot read the module `no.wasm`");
}

#[test]
fn a_case_runs_the_real_config_without_its_secrets() {
    let config = "
input: {kafka: {brokers: '${UNSET}', topics: [in], group: '${UNSET}', properties: {sasl.password: '${UNSET}'}}}
modules: [{use: m.wasm}]
output: {kafka: {allowed_topics: ['${ALLOWED}', in], headers: {exclude: [secret]}}}
dead_letter: {topic: dead}";
    let cases = "
config: router.yaml
env: {ALLOWED: out}
cases:
  - name: the output's rules apply
    input:
      - {value: {forward: out}, headers: {secret: x, open: y}}
      - {value: {forward: other}}
      - {value: {forward: in}}
      - {value: kept}
    expect:
      records: [{topic: out, offset: 0, headers: {open: y}}]
      dead_letters: [{cause: topic_not_allowed}, {error: loop}, {topic: dead, cause: no_destination}]";
    with_module(Router::new("test"), "obedient").file("router.yaml", config).file("m.test.yml", cases).run().succeeds();
}

#[test]
fn scalars_are_sent_as_they_are_written_and_partitions_must_exist() {
    let cases = r#"
module: m.wasm
partitions: {small: 2}
cases:
  - name: n
    input:
      - {key: True, value: 1.10, headers: {v: 007}}
      - {partition: 2, value: {forward: small}}
    expect:
      records: [{key: "True", value: "1.10", headers: {v: "007"}}]
      dead_letters: [{error: no partition 2}]"#;
    test("obedient", cases).succeeds();
}

#[test]
fn lint_finds_what_only_making_a_client_shows() {
    let properties = "{session.timeout.ms: 400000, max.poll.interval.ms: 1000}";
    let config = format!("input: {{kafka: {{brokers: 'b:1', topics: [t], properties: {properties}}}}}");
    Router::new("lint").config(&config).run().fails(2, "router.yaml:1: librdkafka refuses its properties");
}

#[test]
fn a_case_can_give_schemas_and_a_run_has_none() {
    let cases = "
module: m.wasm
schemas:
  - {id: 7, subject: trades-value, text: old}
  - {id: 9, subject: trades-value, format: JSON, text: new, references: [{name: part, text: of it}]}
cases:
  - name: by id, latest and register
    input: [{value: v, headers: {do: schemas}}]
    expect: {records: [{value: 'AVRO old, 9 part, 10 10 7'}]}";
    test("unruly", cases).succeeds();
    Router::new("run --module @unruly --set always=schemas").pipe("v").fails(1, "no `schema_registry` in the config");
}

#[test]
fn lint_reports_every_problem_once_with_its_line() {
    let config = "\
input:
  kafka:
    brokers: ${UNSET_BROKERS}
    topics: [trades]
    start: yesterday
    properties: {enable.auto.commit: true}
modules:
  - use: missing.wasm
  - use: m.wasm
    config: {topic: x}
  - usee: m.wasm
  - use: m.wasm
    config: {topics: {lse: '${UNSET_TOPIC}'}}
  - use: m.wasm
    config: {topics: {lse: trades}}
    on_error: dead_letter
output:
  kafka:
    topic: trades
    partitoner: murmur2
    properties: {acks: 1}
workers: many
";
    let router = with_module(Router::new("lint router.yaml good.yaml broken.yaml"), "by_market");
    let finished = router.file("router.yaml", config).file("good.yaml", "workers: 1").file("broken.yaml", "a: [").run();

    let errors: Vec<_> = finished.log.lines().filter_map(|line| line.strip_prefix("error: ")).collect();
    let expected = [
        "router.yaml:3: the variable `UNSET_BROKERS`",
        "router.yaml:5: `input.kafka.start`",
        "router.yaml:6: the property `enable.auto.commit` is refused",
        "router.yaml:8: cannot read the module `missing.wasm`",
        "router.yaml:10: the module `m.wasm` refuses its config",
        "router.yaml:11: unknown key `modules[2].usee`",
        "router.yaml:13: the variable `UNSET_TOPIC`",
        "router.yaml:14: the router reads `trades`",
        "router.yaml:16: `on_error` is `dead_letter`",
        "router.yaml:19: the router reads `trades`",
        "router.yaml:20: unknown key `output.kafka.partitoner`",
        "router.yaml:21: the property `acks` is refused",
        "router.yaml:22: `workers` must be a whole number",
        "broken.yaml:",
    ];
    assert!(
        errors.len() == expected.len() && errors.iter().zip(expected).all(|(error, start)| error.starts_with(start)),
        "{errors:#?}"
    );
    assert_eq!(
        (finished.status, finished.lines()),
        (Some(2), vec!["router.yaml: 13 problems", "good.yaml: ok", "broken.yaml: 1 problem"])
    );
}

#[test]
fn inspect_shows_hooks_imports_contract_and_digest() {
    let inspect = |line: &str| Router::new(line).run().succeeds().stdout;
    let digest = format!("digest    sha256:{:x}\n", Sha256::digest(fs::read(module("obedient_typed")).unwrap()));
    let typed = inspect("inspect @obedient_typed");
    for line in [
        &digest,
        "contract  router:guest@1.1.0\n",
        "form      typed\n",
        "hooks     route\n",
        " router:guest/host@1.1.0\n",
    ] {
        assert!(typed.contains(line), "{line} is not in {typed}");
    }

    assert!(inspect("inspect @tracer").contains("hooks     unknown until it is configured"));
    let all = "hooks     on-consume, route, on-send, on-acknowledgement, on-commit\ndeclares  audit\n";
    assert!(inspect("inspect @tracer --set name=A --set declare=audit").contains(all));
}

#[test]
fn the_published_schema_is_current() {
    let published = fs::read_to_string(root().join("docs/router.schema.json")).unwrap();
    assert!(
        Router::new("schema").run().succeeds().stdout == published,
        "run `router schema > docs/router.schema.json`"
    );
}

#[test]
fn every_config_key_and_flag_is_in_the_manual() {
    fn keys(schema: &serde_json::Value) -> Vec<String> {
        let own = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .flat_map(|(key, inner)| [vec![key.clone()], keys(inner)].concat());
        own.chain(schema.get("items").into_iter().flat_map(keys)).collect()
    }
    let page = |name: &str| fs::read_to_string(root().join("docs").join(name)).unwrap();
    let (configuration, commands) = (page("configuration.md"), page("commands.md"));
    let keys = keys(&serde_json::from_str(&page("router.schema.json")).unwrap());
    assert!(keys.len() > 50);
    for key in keys {
        assert!(configuration.contains(&format!("{key}:")) || configuration.contains(&format!("`{key}`")), "{key}");
    }
    for flag in Router::new("run --help")
        .run()
        .stdout
        .split_whitespace()
        .filter(|word| word.starts_with("--") && *word != "--help")
    {
        assert!(commands.contains(flag.trim_end_matches([',', ';'])), "{flag}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = Router::new("completions bash").run().succeeds().stdout;
    let ask = r#"COMP_WORDS=(router run --stop); COMP_CWORD=2; _router router --stop run; echo "${COMPREPLY[@]}""#;
    let output = std::process::Command::new("bash").args(["-c", &format!("{script}\n{ask}")]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--stop-at-end\n");
}

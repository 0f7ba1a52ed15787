//! Config files and variables.

use std::fs;

use wasm_router_tests::{Broker, Record, Router, module, root};

/// Each file in `tests/bad-configs` ends in its exact error, as comments that start with `#|`.
#[test]
fn each_bad_config_gets_its_message() {
    let mut wrong = Vec::new();
    let files: Vec<_> =
        fs::read_dir(root().join("tests/bad-configs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    for path in &files {
        let yaml = fs::read_to_string(path).unwrap();
        let expected: String =
            yaml.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("#| ")?))).collect();
        let finished = Router::new("run").config(&yaml).env("RUST_LOG", "warn").run();
        if (finished.status, &finished.log) != (Some(2), &expected) {
            wrong.push(format!("{} exits with {:?}:\n{}", path.display(), finished.status, finished.log));
        }
    }
    assert!(!files.is_empty() && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_variable_stays_text_whatever_it_holds() {
    let config = format!(
        "workers: ${{WORKERS:-2}}\nmodules:\n  - use: {}\n    config:\n      name: <${{SECRET}}>$${{LITERAL}}\n",
        module("tracer")
    );
    let router = Router::new("run --env-file .env")
        .config(&config)
        .file(".env", "\u{feff}export SECRET='a: [b] # ${C} \"d'\r\n");

    router.run().succeeds().logs("trace <a: [b] # ${C} \"d>${LITERAL} configure");
    router.env("SECRET", "12").run().succeeds().logs("trace <12>${LITERAL} configure");
}

#[test]
fn a_module_is_found_beside_its_config_and_flags_override_the_file() {
    let router = Router::new("run job/router.yaml");
    fs::create_dir(router.path("job")).unwrap();
    let router = router
        .file("job/m.wasm", fs::read(module("filter")).unwrap())
        .file("job/router.yaml", "input: {stdin: {format: records}}\nmodules: [{use: m.wasm}]\non_error: ${UNSET}");

    router.with("--on-error discard").pipe(r#"{"value":"not json"}"#).succeeds().counts([1, 0, 1, 0]);
    router
        .with("--on-error stop --module @obedient --input-format lines")
        .pipe("not json")
        .succeeds()
        .counts([1, 1, 0, 0]);
}

#[test]
fn an_output_with_its_own_brokers_inherits_no_property() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("x".repeat(2000))]);
    let router = |output: &str| {
        let config =
            format!("input: {{kafka: {{properties: {{message.max.bytes: 1000}}}}}}\noutput: {{kafka: {{{output}}}}}");
        Router::between(kafka, &source, &copy).config(&config).with("--stop-at-end")
    };

    router("").run().fails(1, "rejected");
    router(&format!("brokers: '{}'", kafka.address)).run().succeeds().counts([1, 1, 0, 0]);
}

#[test]
fn the_example_config_runs_as_it_is() {
    let kafka = Broker::shared();
    ["trades", "trades-nyse", "trades-nasdaq", "trades-dlq"].iter().for_each(|topic| kafka.create(topic, 1, &[]));
    kafka.write("trades", [r#"{"marketid":"nasdaq"}"#, "broken"].map(Record::new));
    let config = root().join("examples/by-market/router.yaml");

    Router::new("run").arg(config.to_str().unwrap()).env("KAFKA_BROKERS", &kafka.address).run_to_end();

    assert_eq!(["trades-nyse", "trades-nasdaq", "trades-dlq"].map(|topic| kafka.total(topic)), [0, 1, 1]);
}

//! The admin server.

use std::fs;
use std::process::Command;

use serde_json::json;
use wasm_router_tests::{Broker, Record, Router, Writer, module, root, until};

#[test]
fn the_metrics_count_what_happened_and_are_all_documented() {
    let kafka = Broker::shared();
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 1));
    kafka.write(
        &source,
        [Record::new("kept").key("k").header("h", "v"), Record::new(r#""discard""#), Record::new(r#"{"fail":"x"}"#)],
    );
    let running =
        Router::between(kafka, &source, &copy).with(&format!("--module @obedient --dead-letter {dead}")).serve();
    let lag = format!(r#"router_lag{{topic="{source}",partition="0"}} 0"#);
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0 && running.get("/metrics").1.contains(&lag));

    for (sample, value) in [
        ("records_read_total", 3),
        ("bytes_read_total", 7 + 9 + 12),
        ("records_written_total", 1),
        ("bytes_written_total", 7),
        ("records_discarded_total", 1),
        ("dead_letters_total", 1),
        (r#"failures_total{module="obedient",cause="error"}"#, 1),
        ("delivery_seconds_count", 2),
        ("bytes_in_flight", 0),
        ("module_info", 1),
    ] {
        assert_eq!(running.metric(&format!("router_{sample}")), f64::from(value), "{sample}");
    }
    assert!(running.metric(r#"router_hook_seconds_total{module="obedient",hook="route"}"#) > 0.0);
    assert_eq!(running.status()["records"], json!({"read": 3, "written": 1, "discarded": 1, "dead_lettered": 1}));

    let (metrics, docs) = (running.get("/metrics").1, fs::read_to_string(root().join("docs/monitoring.md")).unwrap());
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(docs.contains(&format!("`{name}")), "{name} is not in the docs");
    }
}

#[test]
fn a_modules_counters_stay_text_and_within_their_limit() {
    let mut running = Router::new("run --module @unruly --set always=count --limit counters=5").serve();
    running.send(&"v\n".repeat(20));
    until("the records", || running.metric("router_records_written_total") == 20.0);

    let metrics = running.get("/metrics").1;
    let expected = r#"router_guest_odd_name_total{a_b="x\"} 1\nforged 2\\",guest_module="other",module="unruly"} 40"#;
    assert!(metrics.lines().any(|line| line == expected), "{metrics}");
    assert_eq!(metrics.lines().filter(|line| line.starts_with("router_guest_")).count(), 5);
    running.await_log("`limits.counters` (5) is reached");
}

#[test]
fn no_route_shows_a_secret_and_only_a_post_reloads() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let config =
        |key: &str| format!("modules: [{{use: '{}', config: {{name: A, {key}: '${{SECRET}}'}}}}]", module("tracer"));
    let router =
        Router::between(kafka, &source, &copy).with("--no-watch -X sasl.password=hunter2!").env("SECRET", "hunter2!");
    let router = router.config(&config("quiet").replace("'${SECRET}'", "true"));
    let running = router.serve();

    // The module repeats this value in its error, as a topic name that is not valid.
    fs::write(router.path("router.yaml"), config("declare")).unwrap();
    assert_eq!(running.get("/reload").0, 405);
    assert_eq!(running.status()["last_reload"], json!(null));
    let (status, reply) = running.request("POST", "/reload");

    assert!(status == 422 && reply.contains("is not a topic name"), "{reply}");
    for text in [reply, running.get("/status").1, running.get("/metrics").1, running.get("/readyz").1] {
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[test]
fn an_address_that_is_taken_is_an_error_at_start() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    Router::new(&format!("run --admin {}", taken.local_addr().unwrap()))
        .run()
        .fails(1, "the admin server cannot listen");
    Router::new("run --admin 9464").run().fails(2, "the admin server cannot listen");
}

#[test]
fn counters_whose_names_openmetrics_reserves_are_all_read_by_prometheus_own_parser() {
    let mut running = Router::new("run --module @unruly --set always=count-alike").serve();
    running.send("v\n");
    until("the record", || running.metric("router_records_written_total") == 1.0);
    let script = "import sys; from prometheus_client.openmetrics.parser import text_string_to_metric_families as read\n\
        print(*(sample.name for family in read(sys.argv[1]) for sample in family.samples if 'guest_x' in sample.name))";

    let parsed = Command::new("python").args(["-c", script, &running.get("/metrics").1]).output().unwrap();

    let names = String::from_utf8_lossy(&parsed.stdout);
    assert!(names.starts_with("router_guest_x_total router_guest_x_created_total"), "{parsed:?}");
    assert_eq!(
        ["x_total{", "x_created_total{"].map(|name| running.metric(&format!("router_guest_{name}"))),
        [2.0, 1.0]
    );
}

#[test]
fn under_exactly_once_the_lag_counts_what_is_not_committed_and_then_reaches_0() {
    let kafka = Broker::shared();
    let router = |interval| {
        let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
        let running = Router::between(kafka, &source, &copy)
            .with("--exactly-once -X transaction.timeout.ms=600000")
            .config(&format!("input: {{kafka: {{commit_interval: {interval}}}}}"))
            .serve();
        let transactions = [(Record::new("kept"), true), (Record::new("aborted"), false)];
        Writer::new(&kafka.address, &[("transactional.id", &source)]).write_transactions(&source, &transactions);
        until("the record", || kafka.total_uncommitted(&copy) > 0 && kafka.total(&source) == 4);
        (running, source)
    };

    let (slow, _) = router("200s");
    until("the whole topic to count", || slow.metric("router_lag{") == 4.0);

    let (quick, source) = router("100ms");
    until("no lag", || kafka.lag(&source, &source) == 0 && quick.metric("router_lag{") == 0.0);
}

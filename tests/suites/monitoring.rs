//! The metrics by module and by topic, and the alerts and the dashboard in `deploy`, as Prometheus's own tool sees them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use wasm_router_tests::{Broker, Record, Router, module, root, until};

fn promtool(line: &str) -> Router {
    Router::new(line).program(Path::new("promtool"))
}

fn read(file: &str) -> String {
    fs::read_to_string(root().join(file)).unwrap()
}

#[test]
fn every_alert_passes_its_unit_test_and_has_its_remedy() {
    promtool("test rules").arg(root().join("tests/alerts.yaml").to_str().unwrap()).run().succeeds();

    let rules = read("deploy/alerts.yaml");
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(read("tests/alerts.yaml").contains(alert) && read("docs/on-call.md").contains(alert), "{alert}");
    }
}

#[test]
fn promtool_accepts_the_metrics_and_they_have_all_that_the_dashboard_and_the_alerts_name() {
    let kafka = Broker::shared();
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 1));
    kafka.write(&source, [Record::new("1"), Record::new("2").header("do", "fail")]);
    let rest = format!(
        "modules: [{{use: '{}'}}]\ndelivery: exactly_once\ndead_letter: {{topic: {dead}}}\ntables: {{t: {{file: t.jsonl}}}}",
        module("counter")
    );
    let router =
        Router::new("run jobs").file("jobs/t.jsonl", "\n").file("jobs/a\"b.yaml", kafka.job(&source, &copy, &rest));
    let running = router.file("jobs/second.yaml", kafka.job(&copy, &dead, "modules: [{use: 'builtin:stats'}]")).serve();
    until("both jobs' lags", || running.get("/metrics").1.matches("\nrouter_lag{").count() == 2);
    until("the commit", || running.metric("router_dead_letters_total") == 1.0);

    let metrics = running.request_with("GET", "/metrics", "Accept: text/plain\r\n").1;

    promtool("check metrics").pipe(&metrics).succeeds();
    let (dashboard, docs) = (read("deploy/grafana.json"), read("docs/monitoring.md"));
    let all = dashboard.clone() + &read("deploy/alerts.yaml");
    let named: BTreeSet<_> =
        all.split(|it: char| !it.is_ascii_lowercase() && it != '_').filter(|it| it.starts_with("router_")).collect();
    assert!(named.len() > 20, "{named:?}");
    for name in named {
        assert!(metrics.contains(&format!("\n{name}{{job_name=")), "no job has {name}");
        assert!(docs.contains(&format!("`{}`", name.trim_end_matches("_bucket"))), "{name} is not in the docs");
    }
    let dashboard: Value =
        serde_json::from_str(&dashboard.replace("$__rate_interval", "1m").replace("$__range", "1h")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules: Vec<_> =
        targets.zip(0..).map(|(it, at)| json!({"record": format!("panel{at}"), "expr": it["expr"]})).collect();
    let rules = json!({"groups": [{"name": "dashboard", "rules": rules}]});
    promtool("check rules rules.yaml").file("rules.yaml", rules.to_string()).run().succeeds();
}

#[test]
fn records_are_counted_by_module_and_by_topic_within_a_limit() {
    let mut running = Router::new("run --module @obedient --on-error discard --limit topics=2").serve();
    let forwards = ["a", "a", "b", "c", "d"].map(|topic| format!("{}\n", json!({"forward": topic}))).concat();
    running.send(&format!("{forwards}\"discard\"\n{{\"fail\":\"x\"}}\n\"keep\"\n"));
    until("the records", || running.metric("router_records_written_total") == 6.0);

    let by = |name: &str, label: &str| running.metric(&format!("router_{name}_records_total{{{label}\"}}"));
    let outcome = |name| by("module", &format!(r#"module="obedient",hook="route",outcome="{name}"#));
    assert_eq!(["kept", "changed", "discarded", "failed", "dead_lettered"].map(outcome), [1.0, 5.0, 1.0, 1.0, 0.0]);
    assert_eq!(["a", "b", "(other)"].map(|topic| by("destination", &format!("topic=\"{topic}"))), [2.0, 1.0, 3.0]);
    assert_eq!(by("source", "topic=\"stdin"), 8.0);
}

#[test]
fn the_oldest_unsettled_record_ages_while_its_topic_is_gone() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let running = Router::between(kafka, &source, &copy).serve();
    let age = || running.metric("router_oldest_unsettled_seconds");
    kafka.delete(&copy);
    assert_eq!(age(), 0.0);

    kafka.write(&source, [Record::new("waits")]);

    until("it to age", || age() > 2.0);
    kafka.create(&copy, 1, &[]);
    until("it to settle", || age() == 0.0 && kafka.total(&copy) == 1);
}

#[test]
fn the_status_has_the_digest_of_the_config_that_is_in_force() {
    let config = |when: &str| {
        format!(
            "\u{feff}modules: [{{use: 'builtin:switch', config: {{cases: [{{when: {when}}}], otherwise: keep}}}}]\r\n"
        )
    };
    let router = Router::new("run --no-watch").config(&config("offset > 1"));
    let running = router.serve();
    let is_in_force = |when| running.status()["config_digest"] == format!("sha256:{:x}", Sha256::digest(config(when)));
    let reload = |when| {
        fs::write(router.path("router.yaml"), config(when)).unwrap();
        running.request("POST", "/reload").0
    };

    assert!(is_in_force("offset > 1"));
    assert!(reload("offset >") == 422 && is_in_force("offset > 1"));
    assert!(reload("offset > 2") == 200 && is_in_force("offset > 2"));
}

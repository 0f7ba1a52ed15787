//! Avro through a real schema registry, written and read by Confluent's own serializers.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use wasm_router_tests::{Broker, Identity, Record, Registry, Router, serve_web, until};

pub fn config(name: &str, settings: Value, registry: Value) -> String {
    let module = json!({"use": format!("builtin:{name}"), "config": settings});
    json!({"modules": [module], "schema_registry": registry}).to_string()
}

pub fn record(name: &str, fields: Value) -> Value {
    json!({"type": "record", "name": name, "namespace": "test", "fields": fields})
}

/// A topic with one Avro record, which reads as `{"a":1}`.
pub fn avro_topic() -> String {
    let (kafka, schema) = (Broker::shared(), record("One", json!([{"name": "a", "type": "int"}])));
    let source = kafka.topic("source", 1);
    Registry::shared().write(kafka, &source, &json!({"schema": schema, "values": [{"a": 1}]}));
    source
}

pub fn as_json(source: &str, copy: &str, registry: Value) -> Router {
    Router::between(Broker::shared(), source, copy).config(&config(
        "map",
        json!({"format": "avro", "output_format": "json"}),
        registry,
    ))
}

#[test]
fn rekey_moves_a_column_into_an_avro_key_and_registers_both_schemas() {
    let (kafka, registry) = (Broker::shared(), Registry::shared());
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 25));
    let column = |name| json!({"name": name, "type": ["null", "string"], "default": null});
    let schema = record("Row", json!([column("col1"), column("col2"), column("col3")]));
    registry.write(
        kafka,
        &source,
        &json!({"schema": schema, "values": [{"col1": "a1", "col2": "a", "col3": "test1"}]}),
    );
    let settings = json!({"format": "avro", "fields": {"COL1": "col1"}, "remove_from_value": true});

    Router::between(kafka, &source, &copy)
        .config(&config("rekey", settings, json!({"url": registry.url})))
        .run_to_end();

    let expected =
        json!({"key": {"COL1": "a1"}, "value": {"col2": "a", "col3": "test1"}, "timestamp": 1_700_000_000_847_i64});
    assert_eq!(registry.read_avro(kafka, &copy), [expected]);
    assert_eq!(registry.latest(&format!("{copy}-key"))["fields"], json!([column("COL1")]));
    assert_eq!(registry.latest(&format!("{copy}-value"))["fields"], json!([column("col2"), column("col3")]));

    // librdkafka's own murmur2, which is the Java producer's, places the same key alike.
    let (written, again) = (kafka.read(&copy).remove(0), kafka.topic("again", 25));
    let writer = wasm_router_tests::Writer::new(&kafka.address, &[("partitioner", "murmur2")]);
    writer.send(&again, &written.clone().partition(-1));
    writer.flush();
    assert_eq!(kafka.read(&again), [written]);
}

#[test]
fn unions_nulls_large_integers_and_references_survive_a_rewrite() {
    let (kafka, registry) = (Broker::shared(), Registry::shared());
    let source = kafka.topic("source", 1);
    let schema = record(
        "Order",
        json!([
            {"name": "note", "type": ["null", "string"]},
            {"name": "tier", "type": ["string", "null"], "default": "basic"},
            {"name": "buyer", "type": "test.Buyer"},
        ]),
    );
    let buyer = record("Buyer", json!([{"name": "id", "type": "long"}, {"name": "name", "type": "string"}]));
    let order = |name| json!({"note": "a", "tier": null, "buyer": {"id": 9_007_199_254_740_993_i64, "name": name}});
    registry.write(
        kafka,
        &source,
        &json!({"schema": schema, "references": {"test.Buyer": buyer}, "values": [order("x")]}),
    );
    let route = |name, settings| {
        let copy = kafka.topic("copy", 1);
        let router = Router::new(&format!("run --brokers {} --from {source} --to {copy}", kafka.address));
        router.config(&config(name, settings, json!({"url": registry.url}))).run_to_end();
        copy
    };

    let masked =
        route("map", json!({"format": "avro", "when": "value.note == 'a'", "set": {"buyer.name": "'hidden'"}}));
    assert_eq!(registry.read_avro(kafka, &masked)[0]["value"], order("hidden"));
    let rekeyed =
        registry.read_avro(kafka, &route("rekey", json!({"format": "avro", "fields": ["buyer.id"]}))).remove(0);
    assert_eq!((&rekeyed["key"], &rekeyed["value"]), (&json!({"id": 9_007_199_254_740_993_i64}), &order("x")));
    assert_eq!(kafka.read_texts(&route("fields", json!({"format": "avro"}))), [order("x").to_string()]);
}

#[test]
fn an_outage_is_waited_out_and_only_the_registrys_own_refusal_is_a_dead_letter() {
    let (kafka, source) = (Broker::shared(), avro_topic());
    let (copy, dead) = (kafka.topic("copy", 1), kafka.topic("dead", 1));
    let good = kafka.read(&source).remove(0);
    kafka.write(&source, [Record::new([0, 0x7f, 0, 0, 0, 2])].into_iter().chain(vec![good; 1000]));
    let (status, asked) = (Arc::new(AtomicU16::new(503)), Arc::new(Mutex::new(Vec::new())));
    let (forced, paths) = (Arc::clone(&status), Arc::clone(&asked));
    let url = serve_web(None, move |request| match forced.load(Ordering::Relaxed) {
        0 => {
            // Slower than the module's own time limit.
            thread::sleep(Duration::from_millis(2500));
            paths.lock().unwrap().push(request.path.clone());
            Registry::shared().answer(request)
        }
        status => (status, "<html>".to_owned()),
    });
    let router =
        as_json(&source, &copy, json!({"url": url})).with(&format!("--dead-letter {dead} --admin 127.0.0.1:0"));
    let running = router.with("-X max.poll.interval.ms=6000 -X session.timeout.ms=6000").spawn();

    for (next, why) in [(401, "HTTP 503"), (404, "refuses the credentials"), (0, "check its `url`")] {
        until(why, || running.get("/readyz").1.contains(why));
        assert_eq!(running.metric("router_records_read_total"), 0.0);
        status.store(next, Ordering::Relaxed);
    }

    assert_eq!(kafka.await_records(&copy, 1001), vec![Record::new(r#"{"a":1}"#); 1001]);
    assert!(kafka.await_records(&dead, 1)[0].text_of("router.error").contains("does not have the schema with the id"));
    assert_eq!((asked.lock().unwrap().len(), running.metric("router_rebalances_total")), (2, 1.0));
    running.stop().counts([1002, 1001, 0, 1]);
}

#[test]
fn credentials_and_certificates_reach_the_registry_and_never_the_log() {
    let (kafka, source, authority) = (Broker::shared(), avro_topic(), Identity::authority());
    let url = serve_web(Some(authority.acceptor(true)), |request| {
        match (request.header("authorization"), request.header("target-sr-cluster")) {
            ("Basic dXNlcjpodW50ZXIy", "") | ("Bearer hunter2", "lsrc-1") => Registry::shared().answer(request),
            _ => (401, String::new()),
        }
    });
    let client = authority.issue("client");
    let router = |copy: &str, registry| {
        let router = as_json(&source, copy, registry).with("--admin 127.0.0.1:0").env("RUST_LOG", "debug");
        let router = router.file("ca.pem", authority.certificate_pem());
        router.file("me.pem", [client.certificate_pem(), client.key_pem()].concat())
    };
    let tls = json!({"ca": "ca.pem", "cert": "me.pem", "key": "me.pem"});
    let down = serve_web(Some(authority.acceptor(false)), |_| (503, String::new()));

    let copy = kafka.topic("copy", 1);
    let untrusting = router(&copy, json!({"url": url, "token": "hunter2", "tls": true})).spawn();
    untrusting.await_log("its certificate is not trusted");
    assert!(!untrusting.stop().log.contains("hunter2"));

    let bearer =
        json!({"url": [down, url], "token": "hunter2", "headers": {"target-sr-cluster": "lsrc-1"}, "tls": tls});
    for registry in [json!({"url": url, "username": "user", "password": "hunter2", "tls": tls}), bearer] {
        kafka.commit(&source, &source, 0);
        let log = router(&copy, registry).run_to_end().counts([1, 1, 0, 0]).log;
        assert!(!log.contains("hunter2") && !log.contains("dXNlcjpodW50ZXIy"));
    }
}

#[test]
fn in_configure_an_outage_refuses_the_module_and_a_subject_stays_one_segment() {
    let paths = Arc::new(Mutex::new(Vec::new()));
    let asked = Arc::clone(&paths);
    let url = serve_web(None, move |request| {
        asked.lock().unwrap().push(request.path.clone());
        (503, String::new())
    });
    let module = json!({"use": wasm_router_tests::module("schema_reader"), "config": {"subject": "../a b?#"}});
    let router =
        Router::new("").file("router.yaml", json!({"modules": [module], "schema_registry": {"url": url}}).to_string());

    router.with("lint").run().succeeds().logs("takes the registry");
    assert!(paths.lock().unwrap().is_empty());
    router.with("run router.yaml").run().fails(1, "cannot be configured: the schema registry");
    assert_eq!(paths.lock().unwrap()[0], "/subjects/..%2Fa%20b%3F%23/versions/latest");
}

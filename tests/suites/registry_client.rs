//! How the router asks a schema registry: contexts, deleted references, pauses, modes, proxies and dry runs.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wasm_router_tests::{Broker, Record, Registry, Request, Router, serve_web, serve_web_with, until};

use crate::registry::{as_json, avro_topic, config, record};

fn rekey(source: &str, url: &str) -> Router {
    Router::new(&format!("run --brokers {} --from {source} --start earliest", Broker::shared().address))
        .config(&config("rekey", json!({"format": "avro", "fields": ["a"]}), json!({"url": url})))
}

fn not_found(code: u32) -> (u16, String) {
    (404, json!({"error_code": code, "message": "not found"}).to_string())
}

#[test]
fn one_id_is_another_schema_in_the_context_of_each_topic() {
    let kafka = Broker::shared();
    let sources = [kafka.topic("first", 1), kafka.topic("second", 1)];
    sources.iter().for_each(|source| kafka.write(source, [Record::new([0, 0, 0, 0, 1, 2])]));
    let url = serve_web(None, |request| match request.path.strip_prefix("/schemas/ids/1?subject=") {
        Some(subject) if subject.ends_with("-value") => {
            let schema = record("R", json!([{"name": subject.split('-').next(), "type": "int"}]));
            (200, json!({"schema": schema.to_string()}).to_string())
        }
        _ => not_found(40403),
    });
    let copy = kafka.topic("copy", 1);

    as_json(&sources[0], &copy, json!({"url": url})).with(&format!("--from {}", sources[1])).run_to_end();

    let mut values = kafka.read_texts(&copy);
    values.sort();
    assert_eq!(values, [r#"{"first":1}"#, r#"{"second":1}"#]);
}

#[test]
fn a_reference_that_was_soft_deleted_is_still_read() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new([0, 0, 0, 0, 1, 2])]);
    let url = serve_web(None, |request| {
        let answer = |schema: Value, references| {
            (200, json!({"schema": schema.to_string(), "references": references}).to_string())
        };
        match request.path.as_str() {
            "/subjects/inner/versions/1?deleted=true" => {
                answer(record("Inner", json!([{"name": "a", "type": "int"}])), json!([]))
            }
            path if path.starts_with("/schemas/ids/1") => answer(
                record("Outer", json!([{"name": "inner", "type": "Inner"}])),
                json!([{"name": "test.Inner", "subject": "inner", "version": 1}]),
            ),
            _ => not_found(40402),
        }
    });

    as_json(&source, &copy, json!({"url": url})).run_to_end();

    assert_eq!(kafka.read_texts(&copy), [r#"{"inner":{"a":1}}"#]);
}

#[test]
fn a_registry_that_asks_for_a_pause_gets_it() {
    let (source, asked) = (avro_topic(), Arc::new(Mutex::new(Vec::new())));
    let times = Arc::clone(&asked);
    let url = serve_web_with(None, "Retry-After: 4\r\n", move |request| {
        let mut times = times.lock().unwrap();
        times.push(Instant::now());
        if times.len() == 1 { (429, String::new()) } else { Registry::shared().answer(request) }
    });

    as_json(&source, &Broker::shared().topic("copy", 1), json!({"url": url})).run_to_end().counts([1, 1, 0, 0]);

    let asked = asked.lock().unwrap();
    assert!(asked[1] - asked[0] >= Duration::from_secs(4));
}

#[test]
fn a_read_only_registry_is_waited_for_until_it_has_the_schema() {
    let (kafka, source) = (Broker::shared(), avro_topic());
    let (copy, dead) = (kafka.topic("copy", 1), kafka.topic("dead", 1));
    let refused = Arc::new(Mutex::new(Vec::<Request>::new()));
    let noted = Arc::clone(&refused);
    let url = serve_web(None, move |request| {
        if request.method == "POST" && request.path.ends_with("/versions") {
            noted.lock().unwrap().push(request.clone());
            return (422, json!({"error_code": 42205, "message": "Subject is in read-only mode"}).to_string());
        }
        Registry::shared().answer(request)
    });
    let running = rekey(&source, &url).with(&format!("--to {copy} --dead-letter {dead} --admin 127.0.0.1:0")).spawn();
    until("it to say why it waits", || running.get("/readyz").1.contains("mode does not allow a new schema"));

    until("the record, once someone else has registered its schemas", || {
        refused.lock().unwrap().drain(..).for_each(|request| drop(Registry::shared().answer(&request)));
        kafka.total(&copy) == 1
    });

    running.stop().counts([1, 1, 0, 0]);
    assert_eq!(Registry::shared().read_avro(kafka, &copy)[0]["key"], json!({"a": 1}));
}

#[test]
fn a_proxy_for_https_is_not_used_for_http() {
    let (source, tunnels) = (avro_topic(), Arc::new(Mutex::new(0)));
    let counted = Arc::clone(&tunnels);
    let proxy = serve_web(None, move |_| {
        *counted.lock().unwrap() += 1;
        (502, String::new())
    });
    let mut router = as_json(&source, &Broker::shared().topic("copy", 1), json!({"url": Registry::shared().url}));
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        router = router.without_env(name).without_env(&name.to_uppercase());
    }

    let proxied = router.clone().env("HTTP_PROXY", &proxy).spawn();
    until("the proxy to be asked", || *tunnels.lock().unwrap() > 0);
    proxied.stop().counts([0, 0, 0, 0]);

    router.env("HTTPS_PROXY", &proxy).run_to_end().counts([1, 1, 0, 0]);
}

#[test]
fn a_run_that_prints_its_records_registers_nothing() {
    let (source, registry) = (avro_topic(), Registry::shared());
    let modules = json!([
        {"use": "builtin:map", "config": {"topic": "topic + '-out'"}},
        {"use": "builtin:rekey", "config": {"format": "avro", "fields": ["a"]}},
    ]);

    Router::new(&format!("run --brokers {} --from {source} --start earliest", Broker::shared().address))
        .with("--output-format records")
        .config(&json!({"modules": modules, "schema_registry": {"url": registry.url}}).to_string())
        .run_to_end()
        .logs("registers no schema")
        .counts([1, 1, 0, 0]);

    let subjects = registry.call("GET", "/subjects", "");
    let has = |part| subjects.as_array().unwrap().contains(&json!(format!("{source}-{part}")));
    assert_eq!((has("value"), has("out-key")), (true, false));
}

//! Schemas that are copied between two real registries, written and read by Confluent's own serializers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use wasm_router_tests::{Broker, Record, Registry, Request, Router, Writer, eventually, serve_web, until};

use crate::examples::example;
use crate::registry::record;

const DRAFT: &str = "http://json-schema.org/draft-07/schema#";

fn job(source: &str, [from, to]: [&str; 2], copy: Value, rest: Value) -> Router {
    let output = json!({
        "brokers": Broker::second().address, "topic": "far.{topic}", "unknown_topic": "create",
        "schema_registry": {"url": to, "copy": copy},
    });
    let mut config = json!({
        "input": {"kafka": {"brokers": Broker::shared().address, "topics": source, "group": source}},
        "output": {"kafka": output},
        "schema_registry": {"url": from},
    });
    config.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    Router::new("run").config(&config.to_string())
}

fn urls() -> [&'static str; 2] {
    std::thread::scope(|scope| {
        [Registry::shared, Registry::second].map(|it| scope.spawn(it)).map(|it| &*it.join().unwrap().url)
    })
}

fn register(registry: &Registry, subject: &str, schema: &Value) -> i64 {
    let body = json!({"schema": schema.to_string()}).to_string();
    let request =
        Request { method: "POST".into(), path: format!("/subjects/{subject}/versions"), body, ..Request::default() };
    // Apicurio's database can time out when several tests write at once.
    let (_, answer) = eventually("a registration", || Some(registry.answer(&request)).filter(|it| it.0 != 500));
    answer.parse::<Value>().unwrap()["id"].as_i64().unwrap()
}

/// Makes every id of the first registry mean something else in the second.
fn spoil_ids() {
    static SPOILT: Mutex<i64> = Mutex::new(0);
    let mut spoilt = SPOILT.lock().unwrap();
    let decoy = |registry| {
        let name = Broker::shared().name("Decoy").replace('-', "");
        register(registry, &name, &record(&name, json!([{"name": "wrong", "type": "boolean"}])))
    };
    let highest = decoy(Registry::shared());
    while *spoilt < highest {
        *spoilt = decoy(Registry::second());
    }
}

fn values(read: Vec<Value>) -> Value {
    read.iter().map(|record| record["value"].clone()).collect()
}

#[test]
fn each_kind_of_schema_is_read_rightly_at_the_destination_and_only_its_id_differs() {
    let (near, far, urls) = (Broker::shared(), Broker::second(), urls());
    let orders = json!([{"buyer": {"name": "a"}, "note": "first"}, {"buyer": {"name": "b"}, "note": "second"}]);
    let avro = json!({
        "schema": record("Copied", json!([{"name": "buyer", "type": "test.Copier"}, {"name": "note", "type": "string"}])),
        "references": {"test.Copier": record("Copier", json!([{"name": "name", "type": "string"}]))},
    });
    let protobuf = json!({
        "format": "PROTOBUF", "message": "copied.Order",
        "schema": r#"syntax = "proto3"; package copied; import "copier.proto"; message First {} message Order { Buyer buyer = 1; string note = 2; }"#,
        "references": {"copier.proto": r#"syntax = "proto3"; package copied; message Buyer { string name = 1; }"#},
    });
    let json_schema = json!({
        "format": "JSON",
        "schema": {"$schema": DRAFT, "title": "Copied", "type": "object", "properties": {"buyer": {"$ref": "copier.json"}}, "required": ["note"]},
        "references": {"copier.json": {"$schema": DRAFT, "type": "object", "required": ["name"]}},
    });
    for mut order in [avro, protobuf, json_schema] {
        let source = near.topic("source", 1);
        order["values"] = orders.clone();
        Registry::shared().write(near, &source, &order);
        near.write(&source, [Record::tombstone()]);
        // So its reference has another version there, too.
        if order["format"].is_null() {
            let older = record("Copier", json!([{"name": "name", "type": "string"}, {"name": "older", "type": "int"}]));
            register(Registry::second(), &format!("{source}.test.Copier"), &older);
        }
        spoil_ids();

        job(&source, urls, json!(["value"]), json!({})).run_to_end().counts([3, 3, 0, 0]);

        let copy = format!("far.{source}");
        for (read, mut written) in near.read(&source).into_iter().zip(far.read(&copy)) {
            if let Some((old, new)) = read.value.as_ref().zip(written.value.as_mut()) {
                assert_ne!(old[1..5], new[1..5]);
                new[1..5].copy_from_slice(&old[1..5]);
            }
            assert_eq!(read, written);
        }
        assert_eq!(values(Registry::second().read(far, &copy, &order)), json!([orders[0], orders[1], null]));
    }
}

#[test]
fn an_id_in_a_header_is_translated_in_its_place() {
    let (near, far, _) = (Broker::shared(), Broker::second(), urls());
    let (from, with_guids) = (Registry::shared().with_guids(), Registry::second().with_guids());
    let written = near.topic("written", 1);
    let schema = record("Headed", json!([{"name": "a", "type": "string"}]));
    from.write(near, &written, &json!({"schema": schema, "values": [{"a": "in a header"}], "id_in_header": true}));
    let read = near.read(&written).remove(0).header("after", "1");
    spoil_ids();

    for (to, magic_byte) in [(&with_guids, 1), (Registry::second(), 0)] {
        let source = near.topic("source", 1);
        near.write(&source, [read.clone()]);
        job(&source, [&from.url, &to.url], json!(["value"]), json!({})).run_to_end();

        let mut copy = far.read(&format!("far.{source}")).remove(0);
        let id = std::mem::replace(&mut copy.headers[0].1, read.headers[0].1.clone());
        assert!(copy == read && id != read.headers[0].1 && id.unwrap()[0] == magic_byte);
        assert_eq!(values(to.read_avro(far, &format!("far.{source}"))), json!([{"a": "in a header"}]));
    }
}

#[test]
fn a_key_keeps_its_partition_versions_keep_their_order_and_a_part_without_an_id_fails() {
    let (near, far, urls) = (Broker::shared(), Broker::second(), urls());
    let (source, dead) = (near.topic("source", 7), near.topic("dead", 1));
    let field = |name| json!({"name": name, "type": "int", "default": 0});
    let versions = [json!([field("a")]), json!([field("a"), field("b")])].map(|fields| record("Versioned", fields));
    let frame = |id: i64, rest: &[u8]| [&[0][..], &(id as i32).to_be_bytes(), rest].concat();
    let [old, new] = versions.each_ref().map(|schema| register(Registry::shared(), &format!("{source}-value"), schema));
    let key = register(Registry::shared(), &format!("{source}-key"), &record("Keyed", json!([field("id")])));
    let keyed = |value: Vec<u8>| Record::new(value).key(frame(key, &[2])).partition(5);
    near.write(&source, [frame(new, &[2, 4]), frame(old, &[6]), b"bare".to_vec(), frame(999_999, &[])].map(keyed));
    spoil_ids();

    let finished = job(&source, urls, json!(["key", "value"]), json!({"dead_letter": {"topic": dead}})).run_to_end();

    finished
        .counts([4, 2, 0, 2])
        .logs("the value has no schema id")
        .logs("does not have the schema with the id 999999");
    let (copy, registry) = (format!("far.{source}"), Registry::second());
    let read = registry.read_avro(far, &copy);
    assert_eq!((&read[0]["key"], values(read.clone())), (&json!({"id": 1}), json!([{"a": 1, "b": 2}, {"a": 3}])));
    assert_eq!(
        (far.ends(&copy)[5], registry.latest(&format!("{copy}-value"))["fields"].clone()),
        (2, versions[1]["fields"].clone())
    );
    assert_eq!(near.read(&dead)[0].key, Some(frame(key, &[2])));
}

#[test]
fn an_outage_of_either_registry_loses_nothing() {
    let (near, far, _) = (Broker::shared(), Broker::second(), urls());
    let [(from, from_is_down), (to, to_is_down)] = [Registry::shared(), Registry::second()].map(|registry| {
        let is_down = Arc::new(AtomicBool::new(true));
        let seen = Arc::clone(&is_down);
        (
            serve_web(
                None,
                move |it| if seen.load(Ordering::Relaxed) { (503, String::new()) } else { registry.answer(it) },
            ),
            is_down,
        )
    });
    let (source, dead) = (near.topic("source", 1), near.topic("dead", 1));
    let order =
        json!({"schema": record("Patient", json!([{"name": "a", "type": "int"}])), "values": [{"a": 1}, {"a": 2}]});
    Registry::shared().write(near, &source, &order);
    let router = job(&source, [&from, &to], json!(["value"]), json!({"dead_letter": {"topic": dead}}));
    let running = router.with("--admin 127.0.0.1:0").spawn();

    for (url, is_down) in [(&from, from_is_down), (&to, to_is_down)] {
        until("the outage to show", || running.get("/readyz").1.contains(&format!("`{url}` is not available")));
        assert_eq!(far.total(&format!("far.{source}")), 0);
        is_down.store(false, Ordering::Relaxed);
    }

    far.await_records(&format!("far.{source}"), 2);
    running.stop().counts([2, 2, 0, 0]);
    assert_eq!(values(Registry::second().read_avro(far, &format!("far.{source}"))), order["values"]);
}

#[test]
fn a_module_writes_with_its_destinations_registry_and_a_later_one_reads_that() {
    let (near, far, urls) = (Broker::shared(), Broker::second(), urls());
    let source = near.topic("source", 1);
    let fields = json!([{"name": "id", "type": "string"}, {"name": "note", "type": "string"}]);
    Registry::shared().write(
        near,
        &source,
        &json!({"schema": record("Rekeyed", fields), "values": [{"id": "7", "note": "n"}]}),
    );
    spoil_ids();
    let copy = far.topic("named", 101);
    let modules = json!([
        {"use": "builtin:switch", "config": {"cases": [{"when": "true", "to": format!("far:{copy}")}], "otherwise": "discard"}},
        {"use": "builtin:rekey", "config": {"format": "avro", "fields": {"ID": "id"}, "remove_from_value": true}},
        {"use": "builtin:map", "config": {"format": "avro", "replace": {"note": "current + '!'"}}},
    ]);
    let output = json!({"brokers": far.address, "unknown_topic": "create", "schema_registry": {"url": urls[1]}});
    let rest = json!({"modules": modules, "output": {"kafka": {}}, "outputs": {"far": output}});

    let finished = job(&source, urls, json!([]), rest).run_to_end();

    assert_eq!(finished.log.matches("where this job's schema ids mean nothing").count(), 1);
    let read = Registry::second().read_avro(far, &copy).remove(0);
    assert_eq!((&read["key"], &read["value"]), (&json!({"ID": "7"}), &json!({"note": "n!"})));
    let (written, again) = (far.read(&copy).remove(0), far.topic("again", 101));
    let writer = Writer::new(&far.address, &[("partitioner", "murmur2")]);
    writer.send(&again, &written.clone().partition(-1));
    writer.flush();
    assert_eq!(far.read(&again), [written]);
    assert!(!Registry::shared().call("GET", "/subjects", "").to_string().contains(&copy));
}

#[test]
fn the_example_masks_what_it_copies_to_staging() {
    let (near, far, [from, to]) = (Broker::shared(), Broker::second(), urls());
    let source = near.topic("payments", 1);
    let text = |name: &str, field: &str| record(name, json!([{"name": field, "type": "string"}]));
    let cards = json!({"type": "array", "items": text("StagedCard", "number")});
    let schema = record(
        "Staged",
        json!([{"name": "payer", "type": text("StagedPayer", "email")}, {"name": "cards", "type": cards}]),
    );
    let payment = json!({"payer": {"email": "a@example.com"}, "cards": [{"number": "4111"}]});
    Registry::shared().write(near, &source, &json!({"schema": schema, "values": [payment]}));
    spoil_ids();
    let router = example("staging").env("KAFKA_BROKERS", &near.address).env("STAGING_BROKERS", &far.address);
    let router = router.env("SCHEMA_REGISTRY", from).env("STAGING_SCHEMA_REGISTRY", to);

    router.with(&format!("--from {source}")).run_to_end();

    let copy = values(Registry::second().read_avro(far, &source));
    assert_eq!(
        (copy[0]["payer"]["email"].as_str().unwrap().len(), &copy[0]["cards"]),
        (64, &json!([{"number": "***"}]))
    );
}

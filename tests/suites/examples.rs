//! The examples, on what their real sources write.

use std::fs;

use serde_json::{Value, json};
use wasm_router_tests::{Broker, Record, Registry, Router, root};

pub const FORMS: [&str; 2] = ["plain", "wrapped"];

pub fn example(name: &str) -> Router {
    Router::new("run").arg(root().join(format!("examples/{name}/router.yaml")).to_str().unwrap())
}

/// The example's modules, between stdin and stdout.
pub fn piped(name: &str) -> Router {
    let config = fs::read_to_string(root().join(format!("examples/{name}/router.yaml"))).unwrap();
    let modules = &config[config.find("\nmodules:").unwrap()..config.find("\noutput:").unwrap()];
    Router::new("run --input-format records --output-format records").config(modules)
}

pub fn debezium(name: &str, form: &str) -> String {
    fs::read_to_string(root().join(format!("tests/debezium/{name}.{form}.jsonl"))).unwrap()
}

fn event(record: &Value) -> Value {
    let value: Value = record["value"].as_str().map_or(Value::Null, |text| serde_json::from_str(text).unwrap());
    value.get("payload").unwrap_or(&value).clone()
}

#[test]
fn masking_hides_both_sides_of_every_debezium_event_and_changes_nothing_else() {
    for form in FORMS {
        let events = debezium("people", form);
        assert!(events.contains("078-05-") && events.contains("secret"));

        let finished = piped("masking").pipe(&events).counts([7, 7, 0, 0]);

        assert!(!finished.stdout.contains("078-05-") && !finished.stdout.contains("secret"), "{}", finished.stdout);
        let rest = |record: &Value| {
            let mut event = event(record);
            for row in
                event.as_object_mut().into_iter().flat_map(|event| event.values_mut()).filter_map(Value::as_object_mut)
            {
                row.retain(|name, _| name != "ssn" && name != "notes");
            }
            event
        };
        let read = events.lines().map(|line| rest(&serde_json::from_str(line).unwrap()));
        assert_eq!(finished.records().iter().map(rest).collect::<Vec<_>>(), read.collect::<Vec<_>>());
    }
}

#[test]
fn the_outbox_makes_an_event_of_each_row_that_debezium_saw_added() {
    for form in FORMS {
        let records = piped("outbox").pipe(debezium("outbox", form)).counts([7, 3, 4, 0]).records();

        let events: Vec<_> =
            records.iter().map(|record| json!([record["topic"], record["key"], event(record)])).collect();
        let expected = json!([["outbox.order", "7", {"n": 1}], ["outbox.order", "8", {"n": 2}], ["outbox.payment", "9", {"n": 3}]]);
        assert_eq!(json!(events), expected);
    }
}

#[test]
fn debeziums_events_and_tombstones_reach_the_topics_of_their_tables() {
    for form in FORMS {
        let records = piped("debezium-tables").pipe(debezium("tables", form)).counts([8, 8, 0, 0]).records();

        let mut topics: Vec<_> = records.iter().map(|record| record["topic"].as_str().unwrap()).collect();
        topics.sort_unstable();
        assert_eq!(topics, [vec!["db.items"], vec!["db.orders"; 3], vec!["db.users"; 4]].concat());
    }
}

#[test]
fn a_shape_that_is_no_change_event_stops_each_of_them() {
    let row = json!({"ssn": "078-05-0001"});
    let shapes = [
        row.clone(),
        json!({"schema": {}, "payload": row}),
        json!({"data": {"after": row}}),
        json!([row]),
        json!("text"),
    ];
    for (name, shape) in
        ["masking", "outbox", "debezium-tables"].into_iter().flat_map(|name| shapes.iter().map(move |it| (name, it)))
    {
        let record = json!({"topic": "db.changes", "key": "1", "value": shape.to_string()});
        let finished = piped(name).pipe(record.to_string());
        assert!(finished.status == Some(1) && finished.stdout.is_empty(), "{name} on {shape}: {finished:?}");
    }
}

#[test]
fn real_dead_letters_are_replayed_and_keep_their_first_position_if_they_fail_again() {
    let kafka = Broker::shared();
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 1));
    let later = kafka.name("later");
    kafka.create("trades-unreplayable", 1, &[]);
    let values =
        [r#"{"fail":"x"}"#, r#"{"dead_letter":"no"}"#, &json!({"forward": later}).to_string()].map(str::to_owned);
    let records = values.map(|value| Record::new(value).key("k").header("own", "h"));
    kafka.write(&source, [Record::new("fine")].into_iter().chain(records.clone()));
    Router::between(kafka, &source, &copy)
        .with(&format!("--module @obedient --dead-letter {dead}"))
        .run_to_end()
        .counts([4, 1, 0, 3]);

    kafka.create(&later, 1, &[]);
    example("replay")
        .env("KAFKA_BROKERS", &kafka.address)
        .with(&format!("--from {dead}"))
        .run_to_end()
        .counts([3, 3, 0, 0]);
    assert_eq!((&kafka.read(&source)[4..], &*kafka.read(&later)), (&records[..2], &records[2..]));

    let mut letters = dead;
    for _ in 0..2 {
        let again = kafka.topic("dead", 1);
        Router::between(kafka, &letters, &copy)
            .with(&format!("--module @unruly --set always=fail --dead-letter {again}"))
            .run_to_end();
        let first = kafka.read(&again).remove(0);
        let place = |stem| ["topic", "offset"].map(|part| first.text_of(&format!("router.{stem}.{part}")));
        assert_eq!((place("origin"), place("source")), ([&*source, "1"], [&*letters, "0"]));
        letters = again;
    }
}

#[test]
fn the_readmes_command_filters_and_masks_what_confluents_serializer_wrote() {
    let (kafka, registry) = (Broker::shared(), Registry::shared());
    ["payments", "payments-masked"].iter().for_each(|topic| kafka.create(topic, 1, &[]));
    let card = |name| json!({"type": "record", "name": name, "fields": [{"name": "number", "type": "string"}]});
    let schema = json!({"type": "record", "name": "Payment", "fields": [
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}},
        {"name": "payer", "type": {"type": "record", "name": "Payer", "fields": [{"name": "email", "type": ["null", "string"]}]}},
        {"name": "cards", "type": {"type": "array", "items": [card("Debit"), card("Credit")]}},
        {"name": "rate", "type": "float"},
    ]});
    let payment = |amount: &str, email: Value, number: &str| json!({"amount": {"$decimal": amount}, "payer": {"email": email}, "cards": [{"number": number}], "rate": 0.5});
    let large = "1234567890123456789012.10";
    let values =
        [payment("99.99", "a".into(), "1"), payment("100.00", "2".into(), "2"), payment(large, Value::Null, "3")];
    registry.write(kafka, "payments", &json!({"schema": schema, "values": values}));
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    let command =
        readme.lines().find_map(|line| line.strip_prefix("router run examples/avro-masking/router.yaml")).unwrap();

    let router = example("avro-masking").with(command).env("KAFKA_BROKERS", &kafka.address);
    router.env("SCHEMA_REGISTRY", &registry.url).env("SALT", "s").run().counts([3, 2, 1, 0]);

    let hash = format!("{:x}", <sha2::Sha256 as sha2::Digest>::digest("s2"));
    let masked: Vec<_> =
        registry.read_avro(kafka, "payments-masked").iter().map(|record| record["value"].clone()).collect();
    assert_eq!(masked, [payment("100.00", hash.into(), "***"), payment(large, Value::Null, "***")]);
}

#[test]
fn orders_are_enriched_from_the_customers_that_the_readme_writes() {
    let kafka = Broker::shared();
    ["customers", "shop-orders", "shop-orders-enriched", "shop-orders-gold"]
        .iter()
        .for_each(|it| kafka.create(it, 3, &[]));
    let customers = fs::read(root().join("examples/enrichment/customers.jsonl")).unwrap();
    Router::new(&format!("run --brokers {} --to customers --input-format records", kafka.address))
        .pipe(customers)
        .succeeds();
    kafka.write("shop-orders", [7, 8, 9].map(|id| Record::new(json!({"customer_id": id}).to_string())));

    example("enrichment").env("KAFKA_BROKERS", &kafka.address).run_to_end();

    let order = |id, tier| json!({"customer_id": id, "tier": tier}).to_string();
    assert_eq!(kafka.read_texts("shop-orders-gold"), [order(7, "gold")]);
    assert_eq!(kafka.read_texts("shop-orders-enriched"), [order(8, "silver"), order(9, "unknown")]);
}

#[test]
fn an_event_that_is_sent_again_after_a_restart_is_dropped() {
    let kafka = Broker::shared();
    ["events", "events-unique"].iter().for_each(|topic| kafka.create(topic, 1, &[]));
    let event = |id| json!({"event_id": id}).to_string();
    for ids in [["a", "b"], ["a", "c"]] {
        kafka.write("events", ids.map(|id| Record::new(event(id))));
        example("dedupe").env("KAFKA_BROKERS", &kafka.address).run_to_end();
    }

    assert_eq!(kafka.read_texts("events-unique"), ["a", "b", "c"].map(event));
}

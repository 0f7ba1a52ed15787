//! `builtin:debezium` on what Debezium wrote, against what Debezium's own transformations made of the same changes.

use serde_json::{Value, json};
use wasm_router_tests::Router;

use crate::examples::{FORMS, debezium, piped};

fn through(config: Value, events: &str) -> Vec<Value> {
    let config = json!({"modules": [{"use": "builtin:debezium", "config": config}]});
    let router = Router::new("run --input-format records --output-format records").config(&config.to_string());
    router.pipe(events).succeeds().records()
}

fn parsed(part: &Value) -> Value {
    part.as_str().map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

fn recorded(name: &str, form: &str) -> Vec<Value> {
    debezium(name, form).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each connector's name starts the names of its schemas.
fn rows(records: &[Value], connector: &str) -> Vec<[Value; 2]> {
    let renamed = |part: &Value| {
        parsed(&part.as_str().map(|it| it.replace(&format!("\"{connector}.public."), "\"public.")).into())
    };
    // Debezium leaves its schema on a deleted row, so the converter writes a null payload, and no tombstone.
    let value = |record: &Value| Some(renamed(&record["value"])).filter(|it| it.get("payload") != Some(&Value::Null));
    records.iter().map(|record| [renamed(&record["key"]), value(record).unwrap_or_default()]).collect()
}

#[test]
fn every_kind_of_event_gives_the_row_that_debeziums_own_transformation_does() {
    for form in FORMS {
        let events = debezium("invoices", form);
        let ops: String = rows(&recorded("invoices", form), "db")
            .iter()
            .map(|[_, value]| value.get("payload").unwrap_or(value)["op"].as_str().unwrap_or("-").to_owned())
            .collect();
        assert_eq!(ops, "rccud-cd-t");

        assert_eq!(rows(&through(json!({}), &events), "db"), rows(&recorded("invoices-rows", form), "rows"));
        let rewritten = through(json!({"deletes": "rewrite", "add_fields": ["op", "table", "source.db"]}), &events);
        assert_eq!(rows(&rewritten, "db"), rows(&recorded("invoices-rewritten", form), "rewritten"));
    }
}

#[test]
fn decimals_and_dates_come_out_as_the_sql_gave_them() {
    let records =
        through(json!({"output_format": "json", "times": "iso", "key": "id"}), &debezium("invoices", "wrapped"));

    let first = r#"{"id":1,"email":"first@example.com","total":1234567890123456789012.10,"rate":0.125,"due":"2026-01-31","sent":"09:30:00.25","issued":"2026-01-01T12:00:00.000001Z","paid":"2026-02-01T08:00:00.000000Z","scan":"AP8=","reminders":["2026-02-07"]}"#;
    let second = r#"{"id":2,"email":"second@example.com","total":-1.50,"rate":5,"due":"1969-12-31","sent":null,"issued":"infinity","paid":null,"scan":null,"reminders":null}"#;
    assert_eq!(
        [&records[0]["value"], &records[1]["value"], &records[3]["value"]],
        [first, second, &second.replace("-1.50", "1.28")]
    );
    let keys: Vec<_> =
        records.iter().map(|record| (record["key"].as_str().unwrap(), record["value"].is_null())).collect();
    assert_eq!(keys, [("1", false), ("2", false), ("3", false), ("2", false), ("3", true), ("4", false), ("1", true)]);
}

#[test]
fn with_times_as_text_a_row_of_nulls_has_the_schema_of_the_others() {
    let records = through(json!({"times": "iso"}), &debezium("invoices", "wrapped"));

    let [full, nulls] = [0, 2].map(|index| parsed(&records[index]["value"])["schema"].take());
    assert_eq!((&full["fields"][4], &nulls), (&json!({"type": "string", "optional": true, "field": "due"}), &full));
}

#[test]
fn the_example_masks_the_rows_and_keeps_their_deletes() {
    let finished =
        piped("debezium-rows").env("MASK_KEY", "k").pipe(debezium("invoices", "wrapped")).counts([10, 7, 3, 0]);

    assert!(
        !finished.stdout.contains("example.com") && finished.stdout.contains(r#"\"total\":1234567890123456789012.10"#)
    );
    assert_eq!(finished.records().iter().filter(|record| record["value"].is_null()).count(), 2);
}

#[test]
fn the_outbox_example_gives_what_debeziums_event_router_does() {
    for form in FORMS {
        let records = piped("debezium-outbox").pipe(debezium("outboxevent", form)).counts([7, 2, 5, 0]).records();

        // Debezium's own went through the converter once more.
        let text = |part: &Value| Some(parsed(part)).map(|json| json.get("payload").unwrap_or(&json).clone());
        let theirs = recorded("outboxevent-routed", form);
        let theirs = theirs.iter().map(|it| json!([it["topic"], text(&it["key"]), text(&it["value"]), id(it)]));
        let ours = records.iter().map(|it| json!([it["topic"], it["key"], it["value"], id(it)]));
        assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>());
    }
}

fn id(record: &Value) -> &Value {
    &record["headers"].as_array().unwrap().iter().find(|header| header["key"] == "id").unwrap()["value"]
}

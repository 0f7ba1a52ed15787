//! Each row of the manual's table of Kafka Connect's transforms, against the transform itself.

use std::fs;

use serde_json::{Value, json};
use wasm_router_tests::{Router, root, run_java};

/// Those of Kafka 4.4, with its predicates.
const STANDARD: &str = "Cast DropHeaders ExtractField Filter Flatten HeaderFrom HoistField InsertField InsertHeader \
    MaskField RegexRouter ReplaceField SetSchemaMetadata TimestampConverter TimestampRouter ValueToKey \
    HasHeaderKey RecordIsTombstone TopicNameMatches";

struct Row {
    transform: String,
    settings: Value,
    module: String,
    config: String,
}

fn rows() -> Vec<Row> {
    let page = fs::read_to_string(root().join("docs/connect-transforms.md")).unwrap();
    let row = |line: &str| {
        let code: Vec<_> = line.split('`').skip(1).step_by(2).map(str::to_owned).collect();
        let [transform, settings @ .., module, config] = &code[..] else { panic!("{line}") };
        let settings = settings.iter().map(|it| it.split_once('=').unwrap()).collect();
        Row { transform: transform.clone(), settings, module: module.clone(), config: config.clone() }
    };
    page.lines().filter(|line| line.starts_with("| `")).map(row).collect()
}

impl Row {
    fn is_wrapped(&self) -> bool {
        self.transform.starts_with("SetSchemaMetadata")
    }

    /// Two orders and a tombstone.
    fn records(&self) -> Vec<Value> {
        let order = |id, status| match self.is_wrapped() {
            true => {
                json!({"schema": {"type": "struct", "fields": [{"type": "int64", "optional": false, "field": "id"}], "optional": false}, "payload": {"id": id}})
            }
            false => {
                json!({"id": id, "status": status, "card": "4111", "placed": 1_700_000_000_000_i64, "customer": {"name": "Ada", "tier": "gold"}})
            }
        };
        let record = |topic, value: Option<Value>, headers| {
            let key = (!self.is_wrapped()).then_some("\"k\"");
            json!({"topic": topic, "key": key, "value": value.map(|it| it.to_string()), "timestamp": 1_769_850_000_000_i64, "headers": headers})
        };
        let traced = json!([{"key": "trace", "value": "t1"}, {"key": "other", "value": "o"}]);
        vec![
            record("shop.orders", Some(order(7, "paid")), traced),
            record("orders", Some(order(8, "open")), json!([])),
            record("shop.orders", None, json!([])),
        ]
    }

    /// What the router makes of a record, in the form in which `Transforms.java` prints it.
    fn route(&self, records: &[Value]) -> Vec<Value> {
        let Self { module, config, .. } = self;
        let router = Router::new("run --input-format records --output-format records --dead-letter refused");
        let router = router.config(&format!("modules:\n  - use: builtin:{module}\n    config: {config}"));
        let numbered = records.iter().zip(0..).map(|(record, offset)| {
            let mut record = record.clone();
            record["offset"] = offset.into();
            record.to_string()
        });
        let mut results = vec![Value::Null; records.len()];
        for copy in router.pipe(numbered.collect::<String>()).succeeds().records() {
            match copy["topic"] == "refused" {
                true => results[source_offset(&copy)] = "refused".into(),
                false => results[copy["offset"].as_u64().unwrap() as usize] = copy.clone(),
            }
        }
        results
    }
}

fn source_offset(letter: &Value) -> usize {
    let header = letter["headers"].as_array().unwrap().iter().find(|it| it["key"] == "router.source.offset");
    header.unwrap()["value"].as_str().unwrap().parse().unwrap()
}

/// JSON is the same in any order of its names.
fn compared(result: &Value) -> Value {
    let parsed = |part: &str| result[part].as_str().map(|text| text.parse::<Value>().unwrap());
    match result.is_object() {
        true => json!([result["topic"], parsed("key"), parsed("value"), result["headers"]]),
        false => result.clone(),
    }
}

#[test]
fn each_row_does_what_its_transform_does() {
    let rows = rows();
    let job = |row: &Row| json!({"transform": row.transform, "settings": row.settings, "records": row.records(), "is_wrapped": row.is_wrapped()});
    let theirs = run_java("tests/java/Transforms.java", &[], &Value::from_iter(rows.iter().map(job)).to_string());

    let mut theirs = theirs.iter().map(|line| compared(&line.parse().unwrap()));
    let mut differences = Vec::new();
    for row in &rows {
        let (records, mut has_changed_one) = (row.records(), false);
        for (record, ours) in records.iter().zip(row.route(&records)) {
            let (ours, theirs) = (compared(&ours), theirs.next().unwrap());
            has_changed_one |= theirs != compared(record) && theirs != "refused";
            // Where Connect stops at a tombstone, the router may do better.
            if ours != theirs && !(theirs == "refused" && record["value"].is_null()) {
                differences.push(format!("{} {}:\n  Connect {theirs}\n  router  {ours}", row.transform, row.settings));
            }
        }
        assert!(has_changed_one, "the records do not show what {} does", row.transform);
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn every_standard_transform_has_a_row() {
    let named: Vec<_> = rows().iter().map(|row| format!("{} {}", row.transform, row.settings)).collect();
    for name in STANDARD.split_whitespace() {
        assert!(named.iter().any(|row| row.contains(name)), "{name}");
    }
}

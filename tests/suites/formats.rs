//! Avro, Protobuf and JSON Schema through real Kafka and a real registry, between Confluent's own serializers.

use std::fs;

use serde_json::{Value, json};
use wasm_router_tests::{Broker, Record, Registry, Router, root, until};

use crate::examples::example;
use crate::registry::record;

/// An order whose customer is in a schema of its own.
fn order(format: &str, name: &str) -> Value {
    let mut order = match format {
        "AVRO" => {
            let text = |name| json!({"name": name, "type": "string"});
            let fields = json!([{"name": "id", "type": "long"}, {"name": "customer", "type": "test.Customer"}]);
            let customer = record("Customer", json!([text("country"), text("email")]));
            json!({"schema": record("Order", fields), "references": {"test.Customer": customer}})
        }
        "JSON" => {
            let object = |title, properties| json!({"title": title, "type": "object", "properties": properties});
            let customer = object("Customer", json!({"country": {"type": "string"}, "email": {"type": "string"}}));
            let schema = object("Order", json!({"id": {"type": "integer"}, "customer": {"$ref": "customer.json"}}));
            json!({"schema": schema, "references": {"customer.json": customer}})
        }
        _ => {
            // An import's subject is its file's name, which the tests must not share.
            let (start, file) = (r#"syntax = "proto3"; package test;"#, format!("{name}.proto"));
            let schema = format!(
                r#"{start} import "{file}"; import "google/protobuf/timestamp.proto";
                message Other {{}}
                message Shop {{ message Order {{
                  int64 id = 1; Customer customer = 2; google.protobuf.Timestamp at = 3; map<string, int32> counts = 4;
                }} }}"#
            );
            let customer = format!("{start} message Customer {{ string country = 1; string email = 2; }}");
            json!({"schema": schema, "references": {file: customer}, "message": "test.Shop.Order"})
        }
    };
    order["format"] = format.into();
    order["values"] = json!([value(format, "DE", "a@example.com"), value(format, "FR", "b@example.com")]);
    order
}

/// Protobuf's own JSON quotes a 64-bit number.
fn id(format: &str) -> Value {
    if format == "PROTOBUF" { i64::MAX.to_string().into() } else { i64::MAX.into() }
}

fn value(format: &str, country: &str, email: &str) -> Value {
    let mut value = json!({"id": id(format), "customer": {"country": country, "email": email}});
    if format == "PROTOBUF" {
        (value["at"], value["counts"]) = ("2026-01-31T09:00:00.250Z".into(), json!({"a": 1}));
    }
    value
}

fn round_trip(format: &str, registry: &Registry, id_in_header: bool) {
    let kafka = Broker::shared();
    let [source, german, others, masked] = ["source", "german", "others", "masked"].map(|stem| kafka.topic(stem, 1));
    let mut order = order(format, &source);
    order["id_in_header"] = id_in_header.into();
    registry.write(kafka, &source, &order);
    let written = kafka.read(&source);
    assert_eq!(written[0].headers.len(), usize::from(id_in_header));
    let run = |from: &str, to: &str, modules: Value| {
        let config = json!({"modules": modules, "schema_registry": {"url": registry.url}});
        Router::between(kafka, from, to).config(&config.to_string()).run_to_end()
    };

    let cases = json!([{"when": "value.customer.country == 'DE'", "to": german}]);
    run(
        &source,
        &others,
        json!([{"use": "builtin:switch", "config": {"format": "registry", "cases": cases, "otherwise": "keep"}}]),
    );
    assert_eq!([kafka.read(&german), kafka.read(&others)].concat(), written);

    let mask = json!({"use": "builtin:map", "config": {"format": "registry", "replace": {"customer.email": "'***'"}}});
    let rekey = json!({"use": "builtin:rekey", "config": {"format": "registry", "fields": ["id", "customer.country"]}});
    run(&german, &masked, json!([mask, rekey])).counts([1, 1, 0, 0]);
    let read = registry.read(kafka, &masked, &order).remove(0);
    assert_eq!(
        (&read["key"], &read["value"]),
        (&json!({"id": id(format), "country": "DE"}), &value(format, "DE", "***"))
    );

    let look = format!("run --brokers {} --from {masked} --start earliest --output-format records", kafka.address);
    let look =
        Router::new(&look).with(&format!("--format registry --key-format registry --schema-registry {}", registry.url));
    let printed = look.with("--where key.country==value.customer.country").run_to_end().records().remove(0);
    assert_eq!(printed["key"], format!(r#"{{"id":{},"country":"DE"}}"#, i64::MAX));
    assert!(printed["value"].as_str().unwrap().contains(r#""customer":{"country":"DE","email":"***"}"#), "{printed}");
}

#[test]
fn avro_is_routed_masked_and_rekeyed() {
    round_trip("AVRO", Registry::shared(), false);
}

#[test]
fn protobuf_is_routed_masked_and_rekeyed() {
    round_trip("PROTOBUF", Registry::shared(), false);
}

#[test]
fn json_schema_is_routed_masked_and_rekeyed() {
    round_trip("JSON", Registry::shared(), false);
}

#[test]
fn a_schema_that_a_header_names_serves_as_well() {
    let registry = Registry::shared().with_guids();
    for format in ["AVRO", "PROTOBUF"] {
        round_trip(format, &registry, true);
    }
}

fn example_file(path: &str) -> String {
    fs::read_to_string(root().join("examples").join(path)).unwrap()
}

#[test]
fn the_protobuf_example_routes_what_confluents_serializer_wrote() {
    let (kafka, registry) = (Broker::shared(), Registry::shared());
    let topics = ["shipments", "shipments-express", "shipments-eu", "shipments-other"];
    topics.iter().for_each(|topic| kafka.create(topic, 1, &[]));
    let shipment = |service, country| json!({"id": "1", "service": service, "to": {"country": country}});
    let values = [shipment("EXPRESS", "US"), shipment("STANDARD", "DE"), shipment("STANDARD", "US")];
    let schema = example_file("protobuf/shipment.proto");
    registry.write(
        kafka,
        topics[0],
        &json!({"format": "PROTOBUF", "schema": schema, "message": "shop.Shipment", "values": values}),
    );

    example("protobuf").env("KAFKA_BROKERS", &kafka.address).env("SCHEMA_REGISTRY", &registry.url).run_to_end();

    assert_eq!(topics[1..].iter().flat_map(|topic| kafka.read(topic)).collect::<Vec<_>>(), kafka.read(topics[0]));
    assert!(topics[1..].iter().all(|topic| kafka.total(topic) == 1));
}

#[test]
fn the_data_contract_example_quarantines_a_record_whole_and_says_why() {
    let kafka = Broker::shared();
    ["orders-raw", "orders-checked", "orders-quarantine"].iter().for_each(|topic| kafka.create(topic, 1, &[]));
    let good = r#"{"id": 1, "total": 5, "paid": 5, "customer": {"country": "DE"}}"#;
    let records = [good, &good.replace("DE", "secret"), "no JSON"].map(Record::new);
    kafka.write("orders-raw", records.clone());

    example("data-contract").env("KAFKA_BROKERS", &kafka.address).run_to_end().counts([3, 3, 0, 0]);

    let quarantined = kafka.read("orders-quarantine");
    let reason = quarantined[0].text_of("router.invalid").to_owned();
    assert!(
        reason.starts_with("`/customer/country` breaks the rule `pattern`") && !reason.contains("secret"),
        "{reason}"
    );
    let quarantined = quarantined.into_iter().map(|record| record.without_headers("router."));
    assert_eq!(kafka.read("orders-checked").into_iter().chain(quarantined).collect::<Vec<_>>(), records);
}

#[test]
fn protobuf_with_no_frame_is_printed_from_its_file_however_that_is_saved() {
    let schema =
        "\u{feff}syntax = \"proto3\";\r\n\r\nimport \"b.proto\";\r\nmessage Z {}\r\nmessage A { B b = 1; }\r\n";
    let router = Router::new("run --input-format records --proto a.proto").file("a.proto", schema);
    let router = router.file("b.proto", r#"syntax = "proto3"; message B { int32 n = 1; }"#);
    let record = r#"{"value_base64":"CgIIBw=="}"#;

    assert_eq!(router.with("--proto b.proto --message A").pipe(record).succeeds().lines(), [r#"{"b":{"n":7}}"#]);
    router.with("--message A").pipe(record).fails(2, "`b` is of the type `B`");
    router.with("--proto b.proto --message C").pipe(record).fails(2, "there is no such message").logs("`Z`, `A`");
    Router::new("run --format registry").run().fails(2, "needs a schema registry");
}

#[test]
fn a_file_that_the_config_includes_is_watched_like_the_config() {
    let config = "modules: [{use: 'builtin:map', config: {value: '\"${file:word.txt}\"'}}]";
    let router = Router::new("run").config(config);
    router.run().fails(2, "cannot read the included file `word.txt`").logs("router.yaml:1");
    let router = router.file("word.txt", "\u{feff}one\r\n");
    let mut running = router.serve();

    running.send("{}\n");
    until("the first record", || running.stdout() == "one\n");
    fs::write(router.path("word.txt"), "two\n").unwrap();
    running.await_log("reloaded: ");
    until("a record with the new text", || {
        running.send("{}\n");
        running.stdout().ends_with("two\n")
    });
}

#[test]
fn included_files_have_a_limit_together_and_a_variable_can_still_be_named_file() {
    let config = |text: &str| format!("modules: [{{use: 'builtin:map', config: {{value: '\"{text}\"'}}}}]");
    let large = Router::new("run").file("large.txt", "x".repeat(600_000));

    large.config(&config("${file:large.txt}${file:large.txt}")).run().fails(2, "over `limits.config_size`");
    assert_eq!(Router::new("run").config(&config("${file:-x}")).pipe("{}").succeeds().lines(), ["x"]);
}

#[test]
fn a_case_shows_a_difference_in_a_schema_as_json() {
    let cases = r#"
schemas:
  - {id: 1, format: PROTOBUF, text: 'syntax = "proto3"; message A { int32 n = 1; }'}
  - {id: 2, format: JSON, text: "{}"}
module: builtin:map
cases:
  - name: three that differ
    input:
      - {value_schema: 1, value: {n: 2}}
      - {value_schema: 2, value: {n: 1}}
      - {value_schema: {id: 1, id_in: header}, value: {n: 1}}
    expect:
      records: [&one {value_schema: 1, value: {n: 1}}, *one, *one]"#;

    let finished = Router::new("test").file("a.test.yaml", cases).run();

    let actual: Vec<_> = finished.lines().iter().filter_map(|line| line.trim().strip_prefix("+ actual   ")).collect();
    let expected =
        [r#"{"n":2} in the schema 1"#, r#"{"n":1} in the schema 2"#, r#"{"n":1} in the schema 1, named by a header"#];
    assert_eq!((finished.status, actual), (Some(1), expected.into()));
    Router::new("test").file("a.test.yaml", cases.replace("n: 2", "m: 2")).run().fails(2, "`A` does not: `m`");
}

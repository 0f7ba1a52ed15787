//! `router explain` says why, and changes nothing.

use serde_json::json;
use wasm_router_tests::{Broker, Record, Registry, Request, Router, module};

const MISSPELT: &str =
    r#"modules: [{use: 'builtin:switch', config: {cases: [{when: 'value.marketId == "nyse"'}], otherwise: discard}}]"#;
const TRADE: &str = r#"{"marketid":"nyse","price":3}"#;

#[test]
fn a_misspelt_field_is_named_from_stdin_and_from_an_offset() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
    kafka.write(&source, ["{}", TRADE, "{}"].map(|value| Record::new(value).key("AAPL").partition(1)));
    let router = Router::new("explain").config(&kafka.job(&source, &copy, MISSPELT));
    let steps = r#"
  switch (route)  discarded
      cases[0].when does not match: value.marketId == "nyse"
        `value.marketId` is missing; the nearest name seen is `marketid`
      no case matches, so `otherwise` decides
  => discarded, so nothing is written
"#;

    router.with("--brokers 127.0.0.1:1").pipe(TRADE).succeeds().prints("line 1 of stdin").prints(steps);
    let at = router.with(&format!("--at {source}:1:1")).run().succeeds().prints(steps);

    at.prints(&format!("`{source}` partition 1 offset 1\n  key    AAPL\n  value  {TRADE}\n")).prints("has no offset");
    assert!(!kafka.groups().contains(&source) && kafka.total(&copy) == 0 && kafka.total(&source) == 3);
    router.with(&format!("--at {source}:1:3")).run().fails(1, "committed records end before 3");
    router.with(&format!("--at {source}:2:0")).run().fails(1, "has no partition 2");
    router.run().fails(1, "there was no record to explain");
}

#[test]
fn it_creates_no_topic_registers_no_schema_and_stores_no_state() {
    let (kafka, registry) = (Broker::shared(), Registry::shared());
    let (source, copy) = (kafka.topic("source", 1), kafka.name("copy"));
    let schema = json!({"schema": r#"{"type":"record","name":"Trade","fields":[{"name":"price","type":"long"}]}"#});
    let id = registry.call("POST", &format!("/subjects/{source}-value/versions"), &schema.to_string())["id"].clone();
    kafka.write(&source, [Record::new([&[0], &(id.as_u64().unwrap() as u32).to_be_bytes()[..], &[6]].concat())]);
    let modules = json!([
        {"use": "builtin:dedupe", "config": {"id": "offset", "within": "1h"}},
        {"use": "builtin:rekey", "config": {"format": "avro", "fields": ["price"]}},
    ]);
    let rest = format!("modules: {modules}\nschema_registry: {{url: '{}'}}", registry.url);
    let config = kafka.job(&source, &format!("{copy}, unknown_topic: create"), &rest);
    let router = Router::new(&format!("explain --at {source}:0:0")).config(&config);
    let latest = Request {
        method: "GET".to_owned(),
        path: format!("/subjects/{copy}-key/versions/latest"),
        ..Request::default()
    };
    let has_subject = || registry.answer(&latest).0 == 200;
    let topics = || kafka.topics().into_iter().filter(|it| *it == copy || it.contains(&format!(".{source}."))).count();

    router.run().succeeds().prints("state begins empty").prints(&format!("`{copy}`, which would be created"));

    assert_eq!((has_subject(), topics(), kafka.groups().contains(&source)), (false, 0, false));
    router.instead("run router.yaml").run_to_end();
    assert_eq!((has_subject(), topics(), kafka.groups().contains(&source)), (true, 2, true));
    router.run().succeeds().prints("has passed it");
}

#[test]
fn it_shows_what_changed_and_where_each_copy_goes_or_why_it_cannot() {
    let kafka = Broker::shared();
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 25));
    kafka.write(&source, [Record::new(TRADE).partition(2)]);
    let modules = json!([
        {"use": "builtin:map", "config": {"set": {"price": "value.price * 2"}, "key": "'mk-123456'"}},
        {"use": "builtin:switch", "config": {"cases": [{"when": "value.price > 5", "to": [copy, "nowhere"]}], "otherwise": "keep"}},
    ]);
    let config = kafka.job(&source, &copy, &format!("modules: {modules}\ndead_letter: {{topic: {dead}}}"));
    let router = Router::new(&format!("explain --at {source}:2:0")).config(&config);

    let report = router.with("--json").run().succeeds().report();

    let changes = &report["steps"][0]["copies"][0];
    assert!(
        changes.as_array().unwrap().contains(&json!({"part": "value.price", "before": "3", "after": "6"})),
        "{changes}"
    );
    assert_eq!(report["steps"][1]["notes"], json!(["cases[0].when matches: value.price > 5", "  `value.price` is 6"]));
    let [written, failed] = [0, 1].map(|index| &report["results"][index]);
    assert_eq!((&written["topic"], &written["partition"]), (&json!(copy), &json!(5)));
    assert_eq!((&failed["cause"], &failed["topic"]), (&json!("unknown_topic"), &json!(dead)));
    router.run().succeeds().prints("key: (null) -> mk-123456").prints(&format!("copy 2: topic: {copy} -> nowhere"));
}

#[test]
fn a_trap_is_shown_once_and_the_next_record_is_explained_too() {
    let router = Router::new("explain --input-format records --json")
        .config(&format!("modules: [{{use: '{}'}}]", module("unruly")));
    let records = [
        json!({"value": "a"}),
        json!({"value": "b", "headers": [{"key": "do", "value": "trap"}]}),
        json!({"value": "c"}),
    ];

    let reports = router.pipe(records.map(|it| it.to_string()).join("\n")).succeeds().records();

    let outcomes = reports
        .iter()
        .map(|it| it["steps"].as_array().unwrap().iter().map(|step| &step["outcome"]).collect::<Vec<_>>());
    assert_eq!(json!(outcomes.collect::<Vec<_>>()), json!([["kept"], ["failed"], ["kept"]]));
    assert_eq!(
        (&reports[1]["steps"][0]["notes"], &reports[1]["results"][0]["on_error"]),
        (&json!(["last words"]), &json!("stop"))
    );
}

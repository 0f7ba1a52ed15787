//! A config that cannot work, or will surprise, says so.

use serde_json::{Value, json};
use wasm_router_tests::Router;

fn configured(modules: Value) -> Router {
    Router::new("").file("router.yaml", json!({"modules": modules}).to_string())
}

#[test]
fn lint_and_test_refuse_an_expression_that_can_never_work_and_run_warns() {
    let switch = json!({"cases": [{"when": "headers.content-type == 'x'"}], "otherwise": "discard"});
    let router = configured(json!([{"use": "builtin:switch", "config": switch}]))
        .file("a.test.yaml", "config: router.yaml\ncases: [{name: any, input: [{value: v}], expect: {discards: 1}}]");
    let remedy = r#"headers["content-type"]"#;

    router.with("lint router.yaml").run().fails(2, "cases[0].when").logs(remedy);
    let tested = router.with("test").run();
    assert!(tested.status != Some(0) && (tested.stdout + &tested.log).contains(remedy));
    router.with("run router.yaml").run().succeeds().logs("WARN").logs(remedy);
}

#[test]
fn converting_only_some_records_is_warned_of() {
    let map = |settings| configured(json!([{"use": "builtin:map", "config": settings}]));
    let (some, all) =
        (map(json!({"when": "value.a == 1", "output_format": "msgpack"})), map(json!({"output_format": "msgpack"})));

    for command in ["lint router.yaml", "run router.yaml"] {
        some.with(command).run().succeeds().logs("both `json` and `msgpack`");
        assert!(!all.with(command).run().succeeds().log.contains("WARN"));
    }
}

#[test]
fn registering_under_a_topic_that_may_yet_change_is_warned_of() {
    let rekey = json!({"use": "builtin:rekey", "config": {"format": "avro", "fields": ["id"]}});
    let mover = json!({"use": "builtin:map", "config": {"topic": "'other'"}});
    let lint = |modules: Value| {
        let config = json!({"modules": modules, "schema_registry": {"url": "http://127.0.0.1:1"}});
        Router::new("lint").config(&config.to_string()).run().succeeds().log
    };

    assert!(lint(json!([rekey, mover])).contains("may then change the topic"));
    assert!(!lint(json!([mover, rekey])).contains("may then change the topic"));
}

#[test]
fn a_path_that_no_record_has_is_warned_of() {
    let router = configured(json!([{"use": "builtin:map", "config": {"remove": ["sssn"]}}])).with("run router.yaml");
    router.pipe("{\"ssn\":1}\n".repeat(2000)).succeeds().logs("WARN").logs("sssn");
    assert!(!router.pipe("{\"sssn\":1}\n{}\n".repeat(1000)).succeeds().log.contains("WARN"));
}

#[test]
fn a_no_break_space_and_a_file_that_is_one_array_are_named() {
    for flags in ["--where value.a==1", "--module @filter", "--input-format records"] {
        let router = Router::new("run").with(flags);
        router.pipe("{\"value\":\u{a0}1}\n").fails(1, "no-break space");
        let array = router.pipe("[\n  {\"value\": 1},\n  {\"value\": 2}\n]\n");
        assert!(array.status == Some(1) && array.log.contains("one JSON array"), "{array:?}");
    }
}

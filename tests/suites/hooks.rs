//! The contract: both forms of the hooks, every verdict and edit, and the order in a chain.

use serde_json::{Value, json};
use wasm_router_tests::{Broker, Record, Router};

fn orders(other: &str) -> Vec<Value> {
    vec![
        json!("keep"),
        json!("discard"),
        json!("describe"),
        json!({"forward": other}),
        json!({"dead_letter": "unwanted"}),
        json!({"fail": "broken"}),
        json!({"emit": []}),
        json!({"emit": [[{"value": "first"}], [{"topic": other}, {"value": "second"}, {"timestamp": 5}]]}),
        json!({"emit": [[{"key": null}, {"value": null}, {"partition": 0}]]}),
        json!({"emit": [[{"bytes": [255, 0]}, {"partition": 1}]]}),
        json!({"emit": [[{"add_header": ["h", "3"]}, {"remove_header": "h"}, {"add_header": ["h", null]}, {"key": "k"}, {"partition": 1}]]}),
        json!({"count_partitions": other}),
    ]
}

#[test]
fn a_typed_module_and_an_sdk_module_with_the_same_logic_give_the_same_output() {
    let kafka = Broker::shared();
    let base = |value: &str| Record::new(value).partition(1).key("key").header("h", "1").header("g", "2");
    for name in ["obedient", "obedient_typed"] {
        let [source, copy, other, dead] = ["source", "copy", "other", "dead"].map(|stem| kafka.topic(stem, 2));
        let orders: Vec<_> = orders(&other).iter().map(Value::to_string).collect();
        kafka.write(&source, orders.iter().map(|order| base(order)));

        Router::between(kafka, &source, &copy)
            .with(&format!("--module @{name} --dead-letter {dead}"))
            .run_to_end()
            .counts([12, 9, 2, 2]);

        let described = json!([[source, 1, 2], copy, null, 1_700_000_000_847_i64, b"key", [["h", b"1"], ["g", b"2"]]]);
        let mut reheaded = Record::new(&*orders[10]).partition(1).key("k").header("g", "2");
        reheaded.headers.push(("h".to_owned(), None));
        let expected = [
            Record { key: None, value: None, ..base("").partition(0) },
            base(&orders[0]),
            base(&described.to_string()),
            base("first"),
            Record { value: Some(vec![255, 0]), ..base("").key([255, 0]) },
            reheaded,
            base("2"),
        ];
        assert_eq!(kafka.read(&copy), expected, "{name}");
        assert_eq!(kafka.read(&other), [base(&orders[3]), base("second").at(5)], "{name}");
        let dead = kafka.read(&dead);
        let reasons: Vec<_> =
            dead.iter().map(|record| (record.text_of("router.cause"), record.text_of("router.error"))).collect();
        assert_eq!(reasons, [("verdict", "unwanted"), ("error", "broken")], "{name}");
    }
}

#[test]
fn each_form_sees_what_the_module_before_it_did() {
    let edits = json!({"emit": [[{"topic": "elsewhere"}, {"partition": 4}, {"timestamp": 9}, {"key": "k"}, {"value": "\"describe\""}, {"add_header": ["h", null]}]]});
    for second in ["obedient", "obedient_typed"] {
        let finished =
            Router::new(&format!("run --module @obedient --module @{second}")).pipe(format!("\n{edits}")).succeeds();
        assert_eq!(finished.records(), [json!([["stdin", 0, 1], "elsewhere", 4, 9, b"k", [["h", null]]])]);
    }
}

#[test]
fn a_chain_of_two_sees_every_hook_in_order() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("value")]);

    let finished = Router::between(kafka, &source, &copy)
        .with("--module @tracer --set name=A --module @tracer --set name=B")
        .run_to_end();

    let traces: Vec<_> =
        finished.log.lines().filter_map(|line| Some(line.split_once("trace ")?.1.split_once(" module=")?.0)).collect();
    let acknowledgement = format!("on-acknowledgement 0 {copy} Some(0) Some(0) Some(5)");
    let calls = [
        "configure",
        "on-consume 0",
        "route 0",
        "on-send 0",
        &acknowledgement,
        "on-commit 1",
        "close sent=1 acknowledged=1",
    ];
    assert_eq!(traces, calls.map(|call| [format!("A {call}"), format!("B {call}")]).concat());
    assert_eq!(
        kafka.read(&copy)[0].texts_of("trace"),
        ["A on-consume", "B on-consume", "A route", "B route", "A on-send", "B on-send"]
    );
}

#[test]
fn acknowledgements_add_up_to_the_copies_written() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 3), kafka.topic("copy", 3));
    kafka.write(&source, (0..10_000).map(|number| Record::new("v").partition(number % 3)));

    Router::between(kafka, &source, &copy)
        .with("--module @tracer --set name=A --set copies=2 --set quiet=true")
        .with("--module @tracer --set name=B --set copies=3 --set quiet=true")
        .run_to_end()
        .logs("trace A close sent=60000 acknowledged=60000")
        .logs("trace B close sent=60000 acknowledged=60000")
        .counts([10_000, 60_000, 0, 0]);

    assert_eq!(kafka.total(&copy), 60_000);
}

#[test]
fn each_policy_deals_with_an_error_and_a_trap() {
    for action in ["fail", "panic"] {
        let stdin = json!({"value": "a"}).to_string()
            + &json!({"value": "b", "headers": ["do", action]}).to_string()
            + r#"{"value":"c"}"#;
        let run = |policy: &str| {
            let config = format!(
                "modules: [{{use: '{}', on_error: {policy}}}]\ndead_letter: {{topic: dead}}",
                wasm_router_tests::module("unruly")
            );
            let finished =
                Router::new("run --input-format records --output-format records").config(&config).pipe(&stdin);
            let landed: Vec<_> = finished
                .records()
                .iter()
                .map(|record| format!("{}>{}", record["value"], record["topic"]).replace('"', ""))
                .collect();
            (landed.join(" "), finished.status, finished.logs("ed on purpose"))
        };
        for (policy, landed, status, counts) in [
            ("stop", "a>stdin", 1, [1, 1, 0, 0]),
            ("dead_letter", "a>stdin b>dead c>stdin", 0, [3, 2, 0, 1]),
            ("discard", "a>stdin c>stdin", 0, [3, 2, 1, 0]),
            ("keep", "a>stdin b>stdin c>stdin", 0, [3, 3, 0, 0]),
        ] {
            let (actual, actual_status, finished) = run(policy);
            assert_eq!((actual.as_str(), actual_status), (landed, Some(status)), "{action} under {policy}");
            finished.counts(counts);
        }
    }
}

#[test]
fn a_failed_copy_spares_its_siblings_unless_the_router_stops() {
    let order =
        json!({"emit": [[{"value": "good"}], [{"value": r#"{"fail":"one"}"#}], [{"value": r#"{"fail":"two"}"#}]]})
            .to_string();
    let router = Router::new("run --module @obedient --module @obedient_typed --output-format records");

    let records = router.with("--dead-letter dead").pipe(&order).succeeds().counts([1, 1, 0, 1]).records();
    assert_eq!([&records[0]["value"], &records[1]["value"]], ["good", order.as_str()]);
    assert_eq!(
        router
            .pipe(&order)
            .fails(1, "stopped at line 1 of stdin: error in `route` of module `obedient_typed`: one")
            .stdout,
        ""
    );
}

#[test]
fn a_dead_letter_verdict_without_a_topic_stops_the_router_under_any_policy() {
    Router::new("run --module @obedient --on-error discard")
        .pipe(r#"{"dead_letter":"why"}"#)
        .fails(1, "verdict in `route`")
        .logs("--dead-letter");
}

#[test]
fn a_dead_letter_that_fails_again_has_one_set_of_headers() {
    let kafka = Broker::shared();
    let (source, copy, dead, deader) =
        (kafka.topic("source", 3), kafka.topic("copy", 3), kafka.topic("dead", 1), kafka.topic("deader", 2));
    let record = Record::new("not json").key("k").header("own", "1").partition(2);
    kafka.write(&source, [record.clone()]);

    Router::between(kafka, &source, &copy).with(&format!("--module @filter --dead-letter {dead}")).run_to_end();
    let first = kafka.read(&dead).remove(0);
    Router::between(kafka, &dead, &copy).with(&format!("--module @filter --dead-letter {deader}")).run_to_end();
    let second = kafka.read(&deader).remove(0);

    let letter = |topic: &str, partition: &str, timestamp: Option<i64>, like: &Record| {
        Record { partition: like.partition, timestamp: like.timestamp, ..record.clone() }
            .header("router.cause", "error")
            .header("router.error", "the value is not JSON: it goes wrong at byte 0")
            .header("router.module", "filter")
            .header("router.hook", "route")
            .header("router.destination", copy.as_str())
            .header("router.source.topic", topic)
            .header("router.source.partition", partition)
            .header("router.source.offset", "0")
            .header("router.source.timestamp", timestamp.unwrap().to_string())
            .header("router.group", topic)
    };
    assert_eq!(first, letter(&source, "2", record.timestamp, &first));
    let with_origin = letter(&dead, "0", first.timestamp, &second)
        .header("router.origin.topic", source.as_str())
        .header("router.origin.partition", "2")
        .header("router.origin.offset", "0")
        .header("router.origin.timestamp", record.timestamp.unwrap().to_string());
    assert_eq!(second, with_origin);
    assert!(record.timestamp < first.timestamp && first.timestamp < second.timestamp);
}

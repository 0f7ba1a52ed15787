//! Lookup tables, from topics and from files.

use std::fs;

use serde_json::{Value, json};
use wasm_router_tests::{Broker, Record, Router, Writer, until};

use crate::data_paths::PATHS;

/// Replaces each value with what the table has for it.
fn config(table: Value) -> String {
    let map = json!({"use": "builtin:map", "config": {"value": "{'found': lookup('t', value.id)}"}});
    json!({"tables": {"t": table}, "modules": [map]}).to_string()
}

fn entry(key: u32, value: u32) -> Record {
    Record::new(value.to_string()).key(key.to_string()).partition(key as i32 % 3)
}

fn question(id: u32) -> String {
    json!({"id": id}).to_string()
}

fn answer(found: impl Into<Value>) -> String {
    json!({"found": found.into()}).to_string()
}

/// A router, and its source, its output and its table's topic.
fn job(kafka: &Broker) -> (Router, [String; 3]) {
    let topics @ [source, copy, table] = &[kafka.topic("source", 1), kafka.topic("copy", 1), kafka.topic("table", 3)];
    (Router::between(kafka, source, copy).config(&config(json!({"topic": table}))), topics.clone())
}

#[test]
fn the_first_record_sees_the_tables_last_and_updates_and_deletes_show_while_it_runs() {
    let kafka = Broker::shared();
    for path in PATHS {
        let (router, [source, copy, table]) = job(kafka);
        kafka.write(&table, (0..200_000).map(|key| entry(key, 1)).chain([entry(7, 2), Record::new("0")]));
        let writer = Writer::new(&kafka.address, &[("transactional.id", &table)]);
        writer.write_transactions(&table, &[(entry(7, 3), true), (entry(7, 4), false)]);
        kafka.write(&source, [7, 199_999, 200_000].map(|id| Record::new(question(id))));

        let running = router.with(path).serve();

        until("the first records", || kafka.total(&copy) == 3);
        assert_eq!(kafka.read_texts(&copy), [answer(3), answer(1), answer(())]);
        let lookups = |result| running.metric(&format!(r#"router_table_lookups_total{{table="t",result="{result}"}}"#));
        assert_eq!([lookups("hit"), lookups("miss"), running.metric("router_table_entries")], [2.0, 1.0, 200_000.0]);
        assert!(running.metric("router_table_bytes") > 1e6 && running.metric("router_table_load_seconds") > 0.0);

        kafka.write(&table, [entry(7, 5), Record { value: None, ..entry(10, 0) }]);
        until("the table to shrink", || running.metric("router_table_entries") == 199_999.0);
        kafka.write(&source, [7, 10].map(|id| Record::new(question(id))));
        until("the last records", || kafka.total(&copy) == 5);
        assert_eq!(kafka.read_texts(&copy)[3..], [answer(5), answer(())]);
        running.stop().logs("a table leaves out records without a key").logs("with 200000 keys");
    }
}

#[test]
fn the_router_is_not_ready_and_routes_nothing_until_its_table_is_whole() {
    let kafka = Broker::shared();
    let (router, [source, copy, table]) = job(kafka);
    let writer = Writer::new(&kafka.address, &[("transactional.id", &table), ("transaction.timeout.ms", "600000")]);
    let commit = writer.leave_transaction_open(&table, &entry(3, 1));
    kafka.write(&table, [entry(6, 2)]);
    kafka.write(&source, [Record::new(question(6))]);

    let running = router.with("--admin 127.0.0.1:0").spawn();

    running.await_log("loading the tables: 0% of 2 offsets");
    until("the reason", || running.get("/readyz").1.contains("another producer may have an open transaction"));
    assert_eq!((running.get("/readyz").0, kafka.total(&copy)), (503, 0));
    assert!(commit());
    assert_eq!(kafka.await_records(&copy, 1)[0].text(), answer(2));
    until("the router to be ready", || running.get("/readyz").0 == 200);
}

#[test]
fn a_missing_topic_is_named_with_the_likeliest_other() {
    let kafka = Broker::shared();
    let (router, [.., table]) = job(kafka);

    let finished = router.file("router.yaml", config(json!({"topic": format!("{table}x")}))).run();

    finished
        .fails(1, &format!("cannot load the tables: the topic `{table}x` does not exist"))
        .logs("did you mean `table-");
}

#[test]
fn a_table_that_outgrows_its_limit_stops_the_router_and_nothing_is_lost() {
    let kafka = Broker::shared();
    let (router, [source, copy, table]) = job(kafka);
    let small = router.with("--limit tables=10KiB");
    let running = small.serve();

    kafka.write(&table, (0..1000).map(|key| entry(key, 1)));

    running.wait().fails(1, "with `t`, the tables are over `limits.tables` (10KiB)");
    kafka.write(&source, [Record::new(question(999))]);
    small.run().fails(1, "over `limits.tables`");
    router.run_to_end();
    assert_eq!(kafka.read_texts(&copy), [answer(1)]);
}

#[test]
fn a_table_whose_topic_is_made_again_stops_the_router() {
    let kafka = Broker::shared();
    for path in PATHS {
        let (router, [.., table]) = job(kafka);
        kafka.write(&table, (0..30).map(|key| entry(key, 1)));
        let running = router.with(path).serve();

        kafka.delete(&table);
        kafka.create(&table, 3, &[]);
        kafka.write(&table, (0..90).map(|key| entry(key, 2)));

        running.wait().fails(1, "made again");
    }
}

#[test]
fn a_job_on_stdin_takes_its_table_from_the_cluster_of_its_config() {
    let kafka = Broker::shared();
    let (_, [.., table]) = job(kafka);
    kafka.write(&table, [entry(1, 2)]);
    let mut config: Value = config(json!({"topic": table})).parse().unwrap();
    config["input"] = json!({"kafka": {"brokers": kafka.address, "topics": "unread"}});

    let finished = Router::new("run --input-format lines").config(&config.to_string()).pipe(question(1));

    assert_eq!(finished.succeeds().lines(), [answer(2)]);
}

#[test]
fn a_file_is_read_as_people_save_it_and_again_when_it_changes_unless_it_is_broken() {
    let saved = "\u{feff}{\"key\":\"1\",\"value\":\"1\"}\r\n\r\n{\"key\":\"2\",\"value\":\"2\"}";
    let router = Router::new("run").config(&config(json!({"file": "t.jsonl"}))).file("t.jsonl", saved);
    let mut running = router.serve();
    let mut ask_after = |content: &str, line: &str| {
        if !content.is_empty() {
            fs::write(router.path("t.jsonl"), content).unwrap();
        }
        running.await_log(line);
        let before = running.stdout().lines().count();
        running.send(&format!("{}\n{}\n", question(1), question(2)));
        until("the answers", || running.stdout().lines().count() == before + 2);
        running.stdout().lines().skip(before).map(str::to_owned).collect::<Vec<_>>()
    };

    assert_eq!(ask_after("", "loaded the table `t`"), [answer(1), answer(2)]);
    assert_eq!(ask_after(r#"{"key":"2","value":"3"}"#, "read the table `t` again"), [answer(()), answer(3)]);
    let broken = "{\"key\":\"1\",\"value\":\"4\"}\n{\"value\":\"5\"}";
    assert_eq!(
        ask_after(broken, "stays as it was: t.jsonl:2: this is not a record: it has no `key`"),
        [answer(()), answer(3)]
    );

    router.run().fails(2, "t.jsonl:2");
    router.clone().file("t.jsonl", "").run().fails(2, "is empty");
    router.clone().file("t.jsonl", r#"{"key":"7","value":"gold"}"#).run().fails(2, "t.jsonl:1").logs("`format: text`");
    let unanswered = router.file("t.jsonl", "\n").pipe((0..1000).map(|id| question(id) + "\n").collect::<String>());
    unanswered.succeeds().logs("has had none of the first 1000 keys");
    Router::new("lint router.yaml")
        .file("router.yaml", config(json!({"file": "t.jsonl"})))
        .run()
        .fails(2, "cannot read `t.jsonl`");
}

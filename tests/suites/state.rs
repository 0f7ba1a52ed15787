//! The modules' state: it lasts, it moves with its partition, and it holds the writes of no record that failed.

use std::fs;

use serde_json::json;
use wasm_router_tests::{Broker, Record, Router, module, state_topic, until};

use crate::data_paths::PATHS;

const START: i64 = 1_700_000_000_000;
pub const DEDUPE: &str = "--module builtin:dedupe --set id=key --set within=1h";

pub fn with_id(id: impl ToString) -> Record {
    Record::new(id.to_string()).key(id.to_string()).at(START)
}

fn counts(records: &[Record]) -> Vec<&str> {
    records.iter().map(|record| record.text_of("count")).collect()
}

#[test]
fn a_restart_still_drops_a_duplicate_on_both_paths_and_in_both_modes() {
    let kafka = Broker::shared();
    for (path, delivery) in PATHS.into_iter().flat_map(|path| [(path, ""), (path, "--exactly-once")]) {
        let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
        let router = Router::between(kafka, &source, &copy).with(&format!("{DEDUPE} {path} {delivery}"));
        // Their state is too large for one batch.
        let ids = |numbers: std::ops::Range<u32>| numbers.map(|number| with_id(format!("{number:0400}")));
        kafka.write(&source, ids(0..5000).chain(ids(0..10)));
        router.run_to_end().logs("created the topic `wasm-router.state.").counts([5010, 5000, 10, 0]);

        kafka.write(&source, ids(0..5001).chain(ids(0..1).map(|record| record.partition(1))));
        router.run_to_end().counts([5002, 2, 5000, 0]);

        assert_eq!(kafka.read_state(&source, "dedupe").len(), 5002, "{path} {delivery}");
    }
}

#[test]
fn state_moves_with_its_partition_to_a_router_that_joins_and_from_one_that_is_killed() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 4), kafka.topic("copy", 4));
    let router = Router::between(kafka, &source, &copy).with(&format!("{DEDUPE} -X session.timeout.ms=6000"));
    let route = |new: u32| {
        kafka.write(&source, (0..4).flat_map(|partition| (0..=new).map(move |id| with_id(id).partition(partition))));
        until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    };
    let first = router.serve();
    route(0);

    let second = router.with(PATHS[1]).serve();
    until("half of the state to move", || [&first, &second].map(|it| it.metric("router_state_entries")) == [2.0; 2]);
    route(1);
    drop(first);
    route(2);

    assert_eq!(second.metric("router_state_entries"), 12.0);
    assert!(second.metric("router_state_restore_seconds_total") > 0.0);
    second.stop();
    assert_eq!(kafka.read_texts(&copy), ["0", "1", "2"].repeat(4));
}

#[test]
fn expired_entries_leave_memory_and_the_topic() {
    const HOUR: i64 = 3_600_000;
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let log = state_topic(&source, &source);
    let eager = [("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0"), ("delete.retention.ms", "0")];
    kafka.create(&log, 1, &[&[("cleanup.policy", "compact")], &eager[..]].concat());
    let running = Router::between(kafka, &source, &copy).with(DEDUPE).serve();
    kafka.write(&source, (0..20_000).map(with_id));
    until("the first commit", || kafka.lag(&source, &source) == 0);
    assert_eq!((running.metric("router_state_entries"), kafka.read_state(&source, "dedupe").len()), (20_000.0, 20_000));

    kafka.write(&source, vec![with_id(0).at(START + HOUR); 2]);

    until("the entries to leave memory", || running.metric("router_state_entries") == 1.0);
    assert!(running.metric("router_state_bytes") < 100.0);
    until("their tombstones", || kafka.read_state(&source, "dedupe").len() == 1);
    // Only closed segments are compacted, and the next commit closes one.
    until("compaction", || {
        kafka.write(&source, [with_id(0).at(START + HOUR)]);
        kafka.read(&log).len() < 100
    });
    running.stop();
    assert_eq!(kafka.total(&copy), 20_001);
}

#[test]
fn a_record_that_traps_or_fails_in_the_middle_of_a_batch_leaves_no_write() {
    let kafka = Broker::shared();
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 1));
    let failures = ["trap", "fail", "invalid", "multiply", "oversize"];
    // Calls begin small, and must have grown for a trap to be bisected.
    let batch = |action| [vec![Record::new("good"); 2000], vec![Record::new("bad").header("do", action)]].concat();
    kafka.write(&source, failures.into_iter().flat_map(batch).chain([Record::new("good")]));

    Router::between(kafka, &source, &copy)
        .with(&format!("--module @counter --dead-letter {dead}"))
        .run_to_end()
        .counts([10_006, 10_001, 0, 5]);

    assert!(counts(&kafka.read(&copy)).into_iter().eq((1..=10_001).map(|count| count.to_string())));
    assert_eq!(kafka.read_state(&source, "counter").into_values().collect::<Vec<_>>(), [b"10001"]);
    let letters = kafka.read(&dead);
    let causes: Vec<_> = letters.iter().map(|letter| letter.text_of("router.cause")).collect();
    assert_eq!(causes, ["trap", "error", "invalid_verdict", "size_limit", "size_limit"]);
}

#[test]
fn a_dead_letter_that_a_hook_asks_for_keeps_its_write() {
    let input = r#"{"value":"a","headers":{"do":"dead-letter"}} {"value":"b"}"#;
    let router = Router::new("run --module @counter --input-format records --output-format records --dead-letter dead");

    let records = router.pipe(input).counts([2, 1, 0, 1]).records();

    assert_eq!(records[1]["headers"], json!([{"key": "count", "value": "2"}]));
}

#[test]
fn state_outlasts_a_reload_and_a_version_that_is_rolled_back_leaves_no_write() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let config = |config| json!({"modules": [{"use": module("counter"), "config": config}]}).to_string();
    let router = Router::between(kafka, &source, &copy).config(&config(json!({"obeys": false})));
    let running = router.serve();
    let reload_and_route = |settings, version: u32, actions: &[&str]| {
        fs::write(router.path("router.yaml"), config(settings)).unwrap();
        until("the reload", || running.status()["version"] == version);
        kafka.write(&source, actions.iter().map(|action| Record::new("").header("do", *action)));
        until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    };

    reload_and_route(json!({"obeys": false}), 1, &["keep"]);
    reload_and_route(json!({"obeys": false, "step": 10}), 2, &["keep"]);
    reload_and_route(json!({"step": 1000}), 3, &["trap", "keep", "keep"]);

    running.stop().logs("rolled back to version 2");
    assert_eq!(counts(&kafka.read(&copy)), ["1", "11", "21", "31", "41"]);
    assert_eq!(kafka.read_counts(&source, "counter"), [41]);
}

#[test]
fn a_reload_cannot_bring_the_first_module_with_state() {
    let config = |name| json!({"modules": [{"use": module(name)}]}).to_string();
    let router = Router::new("run").config(&config("stamp_a"));
    let running = router.serve();

    fs::write(router.path("router.yaml"), config("counter")).unwrap();

    running.await_log("a module has state, but the router started without any; restart it");
}

#[test]
fn the_limit_stops_the_router_and_nothing_is_lost() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, (0..50_000).chain(0..50_000).map(with_id));
    let router = Router::between(kafka, &source, &copy).with(DEDUPE);

    let small = router.with("--limit state=500KiB --stop-at-end");
    for _ in 0..2 {
        small.run().fails(1, "state is over `limits.state` (500KiB)");
        // An entry counts as over 40 bytes, so no more fit, however often the router is started.
        let written = kafka.total(&copy);
        assert!((1..500 * 1024 / 40).contains(&written), "{written}");
    }
    router.run_to_end();

    assert!(kafka.read_texts(&copy).into_iter().eq((0..50_000).map(|id| id.to_string())));
}

#[test]
fn what_partitions_held_at_different_times_does_not_add_up_in_a_restore() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
    let router = Router::between(kafka, &source, &copy).with(&format!("{DEDUPE} --limit state=80KiB"));
    let ids = |partition| (0..1100).map(|id| with_id(id).partition(partition)).collect::<Vec<_>>();
    let much_later = vec![with_id("later").partition(1).at(START * 21 / 20); 2];

    for records in [ids(1), much_later, ids(0), ids(0)] {
        kafka.write(&source, records);
        router.run_to_end();
    }

    assert_eq!(kafka.total(&copy), 2201);
}

#[test]
fn a_run_that_commits_nothing_starts_empty_and_stores_nothing() {
    let kafka = Broker::shared();
    let source = kafka.topic("source", 1);
    kafka.write(&source, [1, 2, 1].map(with_id));
    let look = Router::new(&format!("run --brokers {} --from {source} {DEDUPE}", kafka.address));

    for _ in 0..2 {
        let finished = look.run_to_end();
        assert!(finished.lines() == ["1", "2"] && !finished.log.contains("wasm-router.state."), "{finished:?}");
    }
}

#[test]
fn a_diff_gives_each_side_its_own_state() {
    let limit =
        |records| json!({"modules": [{"use": "builtin:rate_limit", "config": {"records": records, "per": "1h"}}]});
    let diff = |new| Router::new("diff old.yaml new.yaml").file("old.yaml", limit(2).to_string()).file("new.yaml", new);

    diff(limit(2).to_string()).pipe("1\n2\n3\n4\n").succeeds();
    let finished = diff(limit(3).to_string()).pipe("1\n2\n3\n4\n");

    assert!(finished.status == Some(1) && finished.stdout.contains("1 of 4"), "{finished:?}");
}

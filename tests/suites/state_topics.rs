//! A state topic that could lose state, or does not fit its group, is refused. A router is not ready until it has read one.

use wasm_router_tests::{Broker, Record, Router, Writer, state_topic, until};

use crate::state::{DEDUPE, with_id};

const COMPACT: (&str, &str) = ("cleanup.policy", "compact");

/// A router, its source with one record, its output, and the name of its state topic.
fn job(kafka: &Broker, partitions: i32) -> (Router, [String; 3]) {
    let (source, copy) = (kafka.topic("source", partitions), kafka.topic("copy", 3));
    kafka.write(&source, [with_id(1)]);
    let log = state_topic(&source, &source);
    (Router::between(kafka, &source, &copy).with(DEDUPE), [source, copy, log])
}

#[test]
fn a_state_topic_that_could_lose_state_is_refused_with_its_remedy() {
    let kafka = Broker::shared();
    let cases: [(_, &[_], _, _); 5] = [
        (1, &[COMPACT], "has 2 partitions, but its state topic", "raise it to 2"),
        (3, &[COMPACT], "has 2 partitions, but its state topic", "delete the state topic"),
        (2, &[], "has `cleanup.policy=delete`", "set it to `compact` alone"),
        (2, &[("cleanup.policy", "compact,delete")], "could delete state", "set it to `compact` alone"),
        (2, &[COMPACT, ("max.message.bytes", "9999")], "could refuse state", "at least 1000000"),
    ];
    for (partitions, settings, error, remedy) in cases {
        let (router, [source, copy, log]) = job(kafka, 2);
        kafka.create(&log, partitions, settings);

        router.run().fails(1, error).logs(&log).logs(remedy);

        assert_eq!((kafka.total(&copy), kafka.lag(&source, &source)), (0, 1));
    }
}

#[test]
fn a_record_that_this_release_did_not_write_stops_the_restore() {
    let kafka = Broker::shared();
    for (key, error) in [("\u{2}later", "in format 2, which a newer router wrote"), ("stray", "no router wrote it")] {
        let (router, [_, copy, log]) = job(kafka, 1);
        kafka.create(&log, 1, &[COMPACT]);
        kafka.write(&log, [Record::new("").key(key)]);

        router.run().fails(1, error).logs(&log);

        assert_eq!(kafka.total(&copy), 0);
    }
}

#[test]
fn offsets_that_were_moved_back_behind_the_state_are_refused_until_its_topic_is_deleted() {
    let kafka = Broker::shared();
    let (router, [source, copy, log]) = job(kafka, 1);
    router.run_to_end();
    kafka.commit(&source, &source, 0);

    router.run().fails(1, "from offset 0, but its state already has the records before 1").logs(&log);
    kafka.delete(&log);
    router.run_to_end().logs("which begins empty");

    assert_eq!(kafka.read_texts(&copy), ["1", "1"]);
}

#[test]
fn a_group_whose_offsets_have_expired_goes_on_only_if_it_reads_no_record_again() {
    let kafka = Broker::shared();
    let (router, [source, copy, _]) = job(kafka, 1);
    router.run_to_end();
    kafka.delete_group(&source);
    kafka.write(&source, [1, 2].map(with_id));

    router.run().fails(1, "from offset 0, but its state already has the records before 1");
    kafka.delete_records_before(&source, 1);
    router.run_to_end();

    assert_eq!(kafka.read_texts(&copy), ["1", "2"]);
}

#[test]
fn skipping_back_to_records_that_the_state_has_seen_is_refused() {
    let kafka = Broker::shared();
    let (router, [source, ..]) = job(kafka, 1);
    router.run_to_end();
    kafka.commit(&source, &source, 100);

    let skipping = router.config("input: {kafka: {out_of_range: skip}}");

    skipping.run().fails(1, "from offset 0, but its state already has the records before 1");
}

#[test]
fn a_partition_waits_for_an_open_transaction_in_its_state_while_the_others_are_routed() {
    let kafka = Broker::shared();
    let (router, [source, copy, log]) = job(kafka, 2);
    kafka.create(&log, 2, &[COMPACT]);
    kafka.write(&source, [with_id(2).partition(1)]);
    let writer = Writer::new(&kafka.address, &[("transactional.id", &source), ("transaction.timeout.ms", "600000")]);
    let entry = Record::new([&i64::MAX.to_be_bytes()[..], &[9]].concat()).key("\u{1}\0\u{6}dedupe1");
    let commit = writer.leave_transaction_open(&log, &entry);

    let running = router.with("--admin 127.0.0.1:0").spawn();

    assert_eq!(kafka.await_records(&copy, 1)[0].text(), "2");
    until("the reason", || running.get("/readyz").1.contains("another producer may have an open transaction"));
    assert_eq!((running.get("/readyz").0, running.metric("router_partitions_restoring")), (503, 1.0));
    assert!(commit());
    until("the router to be ready", || running.get("/readyz").0 == 200 && kafka.lag(&source, &source) == 0);
    running.stop().logs("restored the state of").counts([2, 1, 1, 0]);
}

#[test]
fn a_new_partition_waits_until_its_state_topic_has_it_too() {
    let kafka = Broker::shared();
    let (router, [source, copy, log]) = job(kafka, 1);
    let running = router.serve();

    kafka.add_partitions(&source, 2);
    kafka.write(&source, [with_id(2), with_id(3).partition(1)]);

    until("the remedy", || running.get("/readyz").1.contains("raise it to 2"));
    kafka.await_records(&copy, 2);
    kafka.add_partitions(&log, 2);
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    running.stop().counts([3, 3, 0, 0]);
}

#[test]
fn a_pattern_does_not_read_state_topics_and_no_module_can_write_to_one() {
    let kafka = Broker::shared();
    let (router, [source, _, log]) = job(kafka, 1);
    router.run_to_end();
    let config =
        format!("input: {{kafka: {{brokers: '{}', topic_pattern: '(.*[.])?{source}([.].*)?'}}}}", kafka.address);

    assert_eq!(Router::new("run").config(&config).run_to_end().lines(), ["1"]);
    Router::between(kafka, &source, &log).run().fails(2, "is for a router's state");
}

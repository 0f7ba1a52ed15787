//! What Kafka does not promise: that partitions stay as they were, that offsets last, or that it answers.

use std::sync::{Arc, LazyLock};

use wasm_router_tests::{Audit, Broker, Record, Relay, Router, Writer, numbered, set, until};

/// Its offsets expire after a minute, its groups are slow to form, and its second listener is behind the relay.
pub static UNUSUAL: LazyLock<(Broker, Arc<Relay>)> = LazyLock::new(|| {
    let relay = Relay::start();
    let broker = Broker::start_lasting(|listeners| {
        let unusual = [
            "offsets.retention.minutes=1",
            "offsets.retention.check.interval.ms=500",
            "group.initial.rebalance.delay.ms=8000",
        ];
        [set(&unusual), relay.listener_beside(listeners)].concat()
    });
    (broker, relay)
});

#[test]
fn from_latest_a_partition_that_came_while_the_router_was_stopped_is_read_whole() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 3));
    kafka.write(&source, [Record::new("before the first start")]);
    let router = Router::between(kafka, &source, &copy).with("--start latest");
    router.run_to_end().logs("leaves 1 earlier offsets unread").counts([0, 0, 0, 0]);

    kafka.add_partitions(&source, 3);
    kafka.write(&source, (0..3000).map(|number| numbered(number, 3)));

    router.run_to_end().logs("partition 2 is new to the group").counts([3000, 3000, 0, 0]);
    assert_eq!(Audit::of(kafka, &copy, 3000), Audit::CLEAN);
}

#[test]
fn from_latest_so_is_a_topic_that_has_come_to_match_the_pattern() {
    let kafka = Broker::shared();
    let (stem, copy) = (kafka.name("matched"), kafka.topic("copy", 1));
    let add = |name: &str| {
        kafka.create(&format!("{stem}.{name}"), 1, &[]);
        kafka.write(&format!("{stem}.{name}"), [Record::new(name)]);
    };
    let router = Router::new(&format!("run --brokers {} --to {copy} --group {stem} --start latest", kafka.address))
        .config(&format!("input: {{kafka: {{topic_pattern: '{stem}[.].+'}}}}"));

    for name in ["old", "new"] {
        add(name);
        router.run_to_end();
    }

    assert_eq!(kafka.read_texts(&copy), ["new"]);
}

#[test]
fn a_start_time_holds_for_a_partition_that_is_new_to_the_group() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 2));
    let router = Router::between(kafka, &source, &copy).with("--start 2026-01-01T00:00:00Z");
    kafka.write(&source, [Record::new("first").at(1_767_225_600_000)]);
    router.run_to_end();

    kafka.add_partitions(&source, 2);
    let timed = |value, time| Record::new(value).partition(1).at(time);
    kafka.write(&source, [timed("too early", 1_767_225_599_999), timed("in time", 1_767_225_600_000)]);

    router.run_to_end();
    assert_eq!(kafka.read_texts(&copy), ["first", "in time"]);
}

#[test]
fn an_idle_partition_keeps_its_offset_in_a_group_without_members() {
    let kafka = &UNUSUAL.0;
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("v")]);
    let running = Router::new(&format!("run --brokers {} --to {copy} --group {source}", kafka.address))
        .config(&format!("input: {{kafka: {{start: earliest, partitions: [{{topic: {source}, partition: 0}}]}}}}"))
        .serve();
    until("the commit", || kafka.committed(&source, &source) == [Some(1)]);

    kafka.commit("younger", &source, 1);
    until("a younger offset to expire", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        kafka.committed("younger", &source) == [None]
    });

    assert_eq!(kafka.committed(&source, &source), [Some(1)]);
    running.stop();
}

#[test]
fn a_router_that_is_stopped_while_it_joins_leaves_no_member_behind() {
    let kafka = &UNUSUAL.0;
    for protocol in ["classic", "consumer"] {
        let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
        let running = Router::between(kafka, &source, &copy).with(&format!("-X group.protocol={protocol}")).spawn();
        until("it to ask to join", || kafka.groups().contains(&source));

        running.stop();

        assert!(kafka.is_group_empty(&source, &source), "with the {protocol} protocol");
    }
}

#[test]
fn nothing_is_committed_while_kafka_does_not_say_whether_the_topic_is_still_the_same() {
    let (kafka, relay) = &*UNUSUAL;
    let source = kafka.topic("source", 1);
    kafka.write(&source, [Record::new("first")]);
    let running = Router::new(&format!("run --brokers {} --from {source} --group {source}", relay.address))
        .with("--start earliest --output-format lines")
        .serve();
    until("the commit", || kafka.committed(&source, &source) == [Some(1)]);

    relay.drop_metadata(true);
    kafka.write(&source, [Record::new("second")]);
    until("the record", || running.stdout() == "first\nsecond\n");
    until("it to say why it waits", || running.get("/readyz").0 == 503);
    assert_eq!(kafka.committed(&source, &source), [Some(1)]);

    relay.drop_metadata(false);
    until("the next commit", || kafka.committed(&source, &source) == [Some(2)]);
}

#[test]
fn a_run_to_the_end_says_what_another_producers_open_transaction_holds_back() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("before")]);
    let other = Writer::new(&kafka.address, &[("transactional.id", &source), ("transaction.timeout.ms", "600000")]);
    let commit = other.leave_transaction_open(&source, &Record::new("inside"));
    kafka.write(&source, [Record::new("behind")]);
    let router = Router::between(kafka, &source, &copy);

    router.run_to_end().logs("partition 0 has an open transaction at offset 1").counts([1, 1, 0, 0]);

    kafka.commit("ahead", &source, 3);
    Router::new(&format!("run --brokers {} --from {source} --to {copy} --group ahead", kafka.address)).run_to_end();

    assert!(commit());
    until("the transaction's end", || kafka.total(&source) == 4);
    assert!(!router.run_to_end().log.contains("open transaction"));
    assert_eq!(kafka.read_texts(&copy), ["before", "inside", "behind"]);
}

#[test]
fn a_run_says_that_it_waits_for_offsets_in_another_producers_open_transaction() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, [Record::new("done"), Record::new("left")]);
    let other = Writer::new(&kafka.address, &[("transactional.id", &source), ("transaction.timeout.ms", "600000")]);
    let commit = other.leave_offset_open(&kafka.consumer(&source), &source, 1);

    let running = Router::between(kafka, &source, &copy).with("--stop-at-end").spawn();
    running.await_log("in an open transaction");
    assert!(commit());

    running.wait().succeeds();
    assert_eq!(kafka.read_texts(&copy), ["left"]);
}

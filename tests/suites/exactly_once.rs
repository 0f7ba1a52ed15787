//! Transactions, as a `read_committed` reader sees them. `scripts/chaos` puts them under random faults.

use std::thread;
use std::time::Duration;

use wasm_router_tests::{Audit, Broker, Feeder, Record, Relay, Router, Running, module, numbered, until};

const IMPATIENT: &str = "-X session.timeout.ms=3000 -X heartbeat.interval.ms=300";

fn once(kafka: &Broker, source: &str, copy: &str) -> Router {
    Router::between(kafka, source, copy).with("--exactly-once")
}

fn aborted(running: &Running) -> f64 {
    running.metric("router_transactions_total{result=\"aborted\"}")
}

#[test]
fn copies_dead_letters_and_offsets_commit_together_and_the_hooks_hear_of_it_afterwards() {
    let kafka = Broker::shared();
    let [source, copy, twin, dead] = ["source", "copy", "twin", "dead"].map(|stem| kafka.topic(stem, 1));
    kafka.write(&source, [r#"{"a":1}"#, "broken", r#"{"a":2}"#].map(Record::new));
    let switch = format!("{{cases: [{{when: value.a == 1, to: [{copy}, {twin}]}}], otherwise: discard}}");
    let config = format!(
        "modules: [{{use: 'builtin:switch', config: {switch}}}, {{use: {}, config: {{name: t}}}}]",
        module("tracer")
    );

    let log = once(kafka, &source, &copy)
        .config(&config)
        .with(&format!("--dead-letter {dead}"))
        .run_to_end()
        .counts([3, 2, 1, 1])
        .log;

    assert_eq!(
        [&copy, &twin, &dead].map(|topic| kafka.read_texts(topic)),
        [[r#"{"a":1}"#], [r#"{"a":1}"#], ["broken"]]
    );
    assert_eq!([&copy, &twin, &dead].map(|topic| kafka.total(topic)), [2; 3], "each has a transaction's marker");
    assert_eq!(kafka.committed(&source, &source), [Some(3)]);
    // On a slow machine, a first transaction commits only the offset at which the partition starts.
    let log = log.replace("on-commit 0", "");
    let (before_any_commit, _) = log.split_once("on-commit").unwrap();
    assert_eq!(before_any_commit.matches("on-acknowledgement").count(), 2, "{log}");
}

#[test]
fn rejected_records_cost_no_abort() {
    assert_eq!(aborted_copies_with_rejections("batches"), 0);
}

#[test]
fn on_librdkafka_rejected_records_are_remembered_across_aborts_and_no_hook_runs_twice() {
    assert!(aborted_copies_with_rejections("librdkafka") > 0);
}

fn aborted_copies_with_rejections(path: &str) -> usize {
    const COUNT: u64 = 20_000;
    let kafka = Broker::shared();
    let [source, copy, dead] = ["source", "copy", "dead"].map(|stem| kafka.topic(stem, 3));
    kafka.write(&source, (0..COUNT).map(|number| numbered(number, 3)));
    let is_bad = |number| number % 5000 < 2;
    let config = "modules: [{use: 'builtin:map', config: {when: value.number % 5000 < 2, timestamp: timestamp * 2}}, {use: 'builtin:stats'}]";

    let finished = once(kafka, &source, &copy)
        .config(config)
        .with(&format!("--dead-letter {dead} --data-path {path}"))
        .run_to_end();

    finished.counts([COUNT, COUNT - 8, 0, 8]).logs(&format!("sent={COUNT} acknowledged={} failed=8", COUNT - 8));
    assert_eq!(Audit::of_some(kafka, &copy, COUNT, |number| !is_bad(number), |record| record), Audit::CLEAN);
    let letters = kafka.read(&dead);
    assert!(letters.len() == 8 && letters.iter().all(|letter| letter.text_of("router.cause") == "rejected"));
    kafka.read_uncommitted(&copy).len() - kafka.read(&copy).len()
}

#[test]
fn a_stop_at_a_rejected_record_commits_just_what_came_before_it() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    kafka.write(&source, (0..1000).map(|number| numbered(number, 1)));
    let router = once(kafka, &source, &copy).with("--stop-at-end");

    let ahead = router.with("--module builtin:map --set when=offset==600 --set timestamp=timestamp*2");
    ahead.run().fails(1, "offset 600: rejected");
    assert_eq!((Audit::of(kafka, &copy, 600), kafka.committed(&source, &source)), (Audit::CLEAN, vec![Some(600)]));

    router.run().succeeds().counts([400, 400, 0, 0]);
    assert_eq!(Audit::of(kafka, &copy, 1000), Audit::CLEAN);
}

/// The router is frozen with work in hand, another takes over and finishes it, and the first then wakes.
fn freeze_and_wake(flags: &str) -> Audit {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
    // Its next commit is far off, so it rejoins the group before that.
    let router = Router::between(kafka, &source, &copy).with(flags);
    let frozen =
        router.clone().config("input: {kafka: {commit_interval: 20s}}").with("-X transaction.timeout.ms=60000").serve();
    let feeder = Feeder::start(kafka, &source, 1000);
    until("copies that are not committed", || kafka.total_uncommitted(&copy) > 500);
    frozen.signal("STOP");
    let count = feeder.finish();
    let successor = router.spawn();
    until("the successor to finish", || kafka.lag(&source, &source) == 0);
    successor.stop();
    let (finished, offsets) = (kafka.committed(&source, &source), kafka.ends(&source));

    frozen.signal("CONT");
    frozen.await_log("the group took this worker's partitions away");
    until("it to rejoin", || frozen.log().matches(" assigned `").count() >= 2);
    frozen.stop();

    assert_eq!(kafka.committed(&source, &source), finished, "the partitions end at {offsets:?}");
    Audit::of(kafka, &copy, count)
}

#[test]
fn a_router_that_wakes_after_its_session_commits_nothing_stale() {
    let audit = freeze_and_wake(IMPATIENT);
    assert!(audit.duplicated > 0 && Audit { duplicated: 0, ..audit } == Audit::CLEAN);
}

#[test]
fn an_exactly_once_router_that_wakes_after_its_session_adds_no_duplicate() {
    assert_eq!(freeze_and_wake(&format!("--exactly-once {IMPATIENT}")), Audit::CLEAN);
    assert_eq!(freeze_and_wake("--exactly-once -X group.protocol=consumer"), Audit::CLEAN);
}

#[test]
fn a_transaction_that_times_out_is_read_again_without_leaving_the_group() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
    let router = once(kafka, &source, &copy).config("input: {kafka: {commit_interval: 1500ms}}");
    let running = router.with("-X transaction.timeout.ms=3000").serve();
    let feeder = Feeder::start(kafka, &source, 1000);

    until("a freeze that catches a transaction open", || {
        until("an open transaction", || kafka.total_uncommitted(&copy) > kafka.total(&copy) + 100);
        running.signal("STOP");
        until("the broker to end it", || kafka.total_uncommitted(&copy) == kafka.total(&copy));
        let before = kafka.committed(&source, &source);
        running.signal("CONT");
        until("the next commit", || kafka.committed(&source, &source) != before);
        running.log().contains("going back to the last commit")
    });

    let count = feeder.finish();
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    assert_eq!((running.metric("router_rebalances_total"), aborted(&running) > 0.0), (1.0, true));
    running.stop();
    assert_eq!(Audit::of(kafka, &copy, count), Audit::CLEAN);
}

#[test]
fn a_rolling_restart_of_static_members_moves_no_partition() {
    let kafka = Broker::shared();
    for protocol in ["classic", "consumer"] {
        let (source, copy) = (kafka.topic("source", 4), kafka.topic("copy", 4));
        let member = |name: &str| {
            let router = once(kafka, &source, &copy).config(&format!("instance_id: {name}"));
            router.with(&format!("-X group.protocol={protocol}"))
        };
        let (steady, restarted) = (member("a").serve(), member("b").serve());
        let share = restarted.await_log(&format!("assigned `{source}` partitions"));
        let (feeder, rebalances) = (Feeder::start(kafka, &source, 2000), steady.metric("router_rebalances_total"));
        until("copies from both", || kafka.ends(&copy).iter().all(|&end| end > 0));

        restarted.stop();
        let restarted = member("b").serve();

        assert_eq!(restarted.await_log(&format!("assigned `{source}` partitions")), share);
        let count = feeder.finish();
        until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
        assert_eq!(steady.metric("router_rebalances_total"), rebalances);
        assert_eq!(Audit::of(kafka, &copy, count), Audit::CLEAN);
    }
}

#[test]
fn a_static_member_that_is_expelled_in_a_rebalance_commits_nothing_that_others_have_taken_over() {
    const PARTITIONS: i32 = 12;
    let relay = Relay::start();
    let kafka = Broker::start_custom(|listeners| relay.listener_beside(listeners));
    let (source, copy) = (kafka.topic("source", PARTITIONS), kafka.topic("copy", PARTITIONS));
    let line = format!("run --brokers {} --from {source} --to {copy} --group {source} --exactly-once", relay.address);
    // Only a revocation or a stop ends a transaction.
    let member = |config: &str| {
        let router = Router::new(&line).with("-X heartbeat.interval.ms=100 -X transaction.timeout.ms=600000");
        router.config(&format!("input: {{kafka: {{commit_interval: 5m}}}}\n{config}"))
    };
    let (expelled, slow) = (member("instance_id: a").serve(), member("").serve());
    slow.await_log(&format!("assigned `{source}` partitions"));
    until("the first offsets", || kafka.committed(&source, &source).iter().all(Option::is_some));
    kafka.write(&source, (0..120).map(|number| numbered(number, PARTITIONS)));
    until("their copies", || kafka.total_uncommitted(&copy) == 120);

    slow.signal("STOP");
    let newcomer = member("").spawn();
    kafka.await_group(&source, "PreparingRebalance", 3);
    // Nothing shows that its request to join has left.
    thread::sleep(Duration::from_secs(1));
    expelled.signal("STOP");
    kafka.expel(&source, "a");
    slow.signal("CONT");
    until("the others to copy its half again", || kafka.total_uncommitted(&copy) >= 180);
    // So that two who commit at once both find the offsets unmoved.
    relay.set_round_trip(Duration::from_millis(300));
    expelled.signal("CONT");
    until("it to give partitions up", || expelled.log().matches("gave up").count() >= 2);
    relay.set_round_trip(Duration::ZERO);
    until("it to be given others", || {
        expelled.log().rsplit("gave up").next().is_some_and(|it| it.contains("assigned"))
    });

    let [log, ..] = [expelled, slow, newcomer].map(|running| running.stop().log);
    member("instance_id: a").run_to_end();
    assert_eq!(Audit::of(&kafka, &copy, 120), Audit::CLEAN);
    assert!(log.contains("the group took this worker's partitions away"), "{log}");
}

#[test]
fn a_successor_with_the_same_instance_id_ends_the_open_transaction_and_the_first_router() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let router = |interval| {
        let config = format!("instance_id: only\ninput: {{kafka: {{commit_interval: {interval}}}}}");
        once(kafka, &source, &copy).config(&config).with("-X transaction.timeout.ms=600000")
    };
    let first = router("5m").serve();
    kafka.write(&source, (0..100).map(|number| numbered(number, 1)));
    until("an open transaction", || kafka.total_uncommitted(&copy) >= 100);

    router("100ms").run_to_end();

    assert_eq!(Audit::of(kafka, &copy, 100), Audit::CLEAN);
    first.wait().fails(1, "fenced").logs("its own `instance_id`");
}

#[test]
fn partitions_that_are_added_and_a_destination_that_is_deleted_are_followed() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 2));
    let running = once(kafka, &source, &copy)
        .with("-X transaction.timeout.ms=4000 -X topic.metadata.refresh.interval.ms=500")
        .serve();
    kafka.add_partitions(&source, 2);
    kafka.write(&source, [Record::new("new").partition(1)]);
    until("the new partition", || kafka.lag(&source, &source) == 0);
    assert_eq!(kafka.read(&copy), [Record::new("new").partition(1)]);

    kafka.delete(&copy);
    kafka.write(&source, (0..100).map(|number| numbered(number, 2)));
    until("the router to say why it waits", || running.get("/readyz").1.contains("does not exist"));
    assert_eq!(kafka.lag(&source, &source), 100);
    kafka.create(&copy, 2, &[]);

    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    running.stop().logs("written=101 discarded=0 dead_lettered=0");
    assert_eq!(Audit::of(kafka, &copy, 100), Audit::CLEAN);
}

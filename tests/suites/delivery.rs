//! Nothing is lost, reordered or needlessly duplicated, at volume and through crashes and rebalances.

use std::thread;
use std::time::Duration;

use wasm_router_tests::{Audit, Broker, Feeder, Record, Router, Running, Writer, cpu_nanoseconds, numbered, until};

fn topics(kafka: &Broker, partitions: i32) -> (String, String) {
    (kafka.topic("source", partitions), kafka.topic("copy", partitions))
}

fn await_more(running: &Running, records: f64) {
    let goal = running.metric("router_records_written_total") + records;
    until("more records to be written", || running.metric("router_records_written_total") >= goal);
}

fn partitions_of(running: &Running) -> usize {
    running.get("/metrics").1.lines().filter(|line| line.starts_with("router_lag{")).count()
}

#[test]
fn a_million_records_arrive_complete_in_order_and_byte_for_byte() {
    const COUNT: u64 = 1_000_000;
    let kafka = Broker::shared();
    let (source, copy) = topics(kafka, 12);
    kafka.write(&source, (0..COUNT).map(|number| numbered(number, 12)));

    Router::between(kafka, &source, &copy).with("--module @filter").run_to_end().counts([COUNT, COUNT, 0, 0]);

    assert_eq!(Audit::of(kafka, &copy, COUNT), Audit::CLEAN);
    assert_eq!(kafka.lag(&source, &source), 0);
}

#[test]
fn four_kills_with_records_uncommitted_lose_nothing_and_keep_first_appearances_in_order() {
    let kafka = Broker::shared();
    let (source, copy) = topics(kafka, 6);
    let router = Router::between(kafka, &source, &copy)
        .with("--module @filter -X session.timeout.ms=2000 -X heartbeat.interval.ms=200")
        .config("input: {kafka: {commit_interval: 300ms}}");
    let feeder = Feeder::start(kafka, &source, 5000);

    let mut kills = 0;
    while kills < 4 {
        let (committed, running) = (kafka.committed(&source, &source), router.serve());
        // Every other run is made to commit first, so that restarts begin at many different offsets.
        until("a commit", || kills % 2 == 0 || kafka.committed(&source, &source) != committed);
        await_more(&running, 500.0);
        let own = running.metric("router_records_written_total") as i64;
        running.signal("KILL");
        assert_eq!(running.wait().status, None);
        // This run wrote from where the last one committed, so it is ahead of its own commits by the rest.
        let advance =
            kafka.committed(&source, &source).iter().flatten().sum::<i64>() - committed.iter().flatten().sum::<i64>();
        kills += i32::from(own > advance);
    }
    let count = feeder.finish();
    router.run_to_end();

    let audit = Audit::of(kafka, &copy, count);
    assert!(audit.duplicated >= 4, "each kill should have left records to repeat: {audit:?}");
    assert_eq!(Audit { duplicated: 0, ..audit }, Audit::CLEAN);
    assert_eq!(kafka.lag(&source, &source), 0);
}

#[test]
fn stopping_under_load_duplicates_nothing() {
    let kafka = Broker::shared();
    let (source, copy) = topics(kafka, 6);
    let router = Router::between(kafka, &source, &copy).with("--module @filter");
    let feeder = Feeder::start(kafka, &source, 20_000);

    for signal in ["TERM", "INT"] {
        let running = router.serve();
        await_more(&running, 5000.0);
        running.signal(signal);
        running.wait().succeeds();
    }
    let count = feeder.finish();
    router.run_to_end();

    assert_eq!(Audit::of(kafka, &copy, count), Audit::CLEAN);
}

fn second_router_joins_and_leaves(properties: &str) {
    let kafka = Broker::shared();
    let (source, copy) = topics(kafka, 6);
    // The linger keeps records in flight whenever a partition is taken away.
    let router = Router::between(kafka, &source, &copy).with("--module @filter -X linger.ms=200").with(properties);
    let feeder = Feeder::start(kafka, &source, 10_000);
    let first = router.serve();
    until("the first router to have every partition", || partitions_of(&first) == 6);

    for _ in 0..2 {
        let second = router.serve();
        until("the partitions to be shared", || (partitions_of(&first), partitions_of(&second)) == (3, 3));
        await_more(&second, 2000.0);
        second.stop().logs(&format!("assigned `{source}` partitions"));
        until("the partitions to come back", || partitions_of(&first) == 6);
        await_more(&first, 2000.0);
    }
    let count = feeder.finish();
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    first.stop().logs(&format!("gave up `{source}` partitions"));

    assert_eq!(Audit::of(kafka, &copy, count), Audit::CLEAN);
}

#[test]
fn a_second_router_that_joins_and_leaves_under_load_duplicates_nothing() {
    second_router_joins_and_leaves("");
}

#[test]
fn a_second_router_duplicates_nothing_when_every_rebalance_revokes_every_partition() {
    second_router_joins_and_leaves("-X partition.assignment.strategy=range");
}

#[test]
fn a_second_router_duplicates_nothing_under_the_newer_group_protocol() {
    second_router_joins_and_leaves("-X group.protocol=consumer");
}

#[test]
fn workers_share_the_partitions_with_a_group_and_without() {
    const COUNT: u64 = 100_000;
    let kafka = Broker::shared();
    let (source, copy) = topics(kafka, 7);
    kafka.write(&source, (0..COUNT).map(|number| numbered(number, 7)));

    let running = Router::between(kafka, &source, &copy).with("--module @filter --workers 3").serve();
    until("every worker to have partitions", || {
        (0..3).all(|worker| {
            running.log().lines().any(|line| line.contains("assigned") && line.ends_with(&format!("worker={worker}")))
        })
    });
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    running.stop().counts([COUNT, COUNT, 0, 0]);
    assert_eq!(Audit::of(kafka, &copy, COUNT), Audit::CLEAN);

    let replay = kafka.topic("replay", 7);
    Router::new(&format!(
        "run --brokers {} --from {source} --to {replay} --workers 3 --start 2020-01-01T00:00:00Z",
        kafka.address
    ))
    .run_to_end();
    assert_eq!(Audit::of(kafka, &replay, COUNT), Audit::CLEAN);
}

#[test]
fn two_routers_that_stop_at_the_end_share_the_work_and_both_exit() {
    const COUNT: u64 = 100_000;
    // Its groups wait for both routers, so neither can finish before the other has joined.
    let (kafka, _) = &*crate::assumptions::UNUSUAL;
    let (source, copy) = topics(kafka, 4);
    kafka.write(&source, (0..COUNT).map(|number| numbered(number, 4)));
    let router = Router::between(kafka, &source, &copy).with("--stop-at-end");

    for running in [router.spawn(), router.spawn()] {
        running.wait().succeeds().counts([COUNT / 2, COUNT / 2, 0, 0]);
    }

    assert_eq!((Audit::of(kafka, &copy, COUNT), kafka.lag(&source, &source)), (Audit::CLEAN, 0));
}

#[test]
fn partitions_that_a_static_member_orphans_by_restarting_in_a_rebalance_get_an_owner() {
    let kafka = Broker::shared();
    let (source, copy) = (kafka.topic("source", 4), kafka.topic("copy", 4));
    let member = |name| Router::between(kafka, &source, &copy).config(&format!("instance_id: {name}"));
    // Stuck in a hook, it never gives up what the first half of the rebalance takes from it.
    let stuck = member("a").with("--module @unruly --limit time=10m").serve();
    let idle = cpu_nanoseconds(stuck.id());
    kafka.write(&source, [Record::new("x").header("do", "spin")]);
    until("the hook to run", || cpu_nanoseconds(stuck.id()) > idle + 1e9);
    let other = member("b").serve();
    drop(stuck);

    let successor = member("a").serve();
    kafka.write(&source, (0..4).map(|partition| Record::new("x").partition(partition)));

    until("every partition to be routed", || kafka.lag(&source, &source) == 0);
    let logs = other.log() + &successor.log();
    assert!(logs.contains("the group has left partitions without an owner"), "{logs}");
}

#[test]
fn a_static_member_that_is_expelled_in_a_rebalance_survives_its_own_late_commit() {
    let kafka = Broker::shared();
    let (source, copy) = topics(kafka, 4);
    let router = Router::between(kafka, &source, &copy).with("-X heartbeat.interval.ms=100");
    let mut expelled = router.clone().config("instance_id: a\ninput: {kafka: {commit_interval: 20ms}}").serve();
    let (slow, mut count) = (router.serve(), 0);
    // Nothing shows that a request has left and waits at the broker. If one has not, it tries again.
    let let_request_leave = || thread::sleep(Duration::from_secs(1));
    let writer = Writer::new(&kafka.address, &[]);
    let mut write_to_each = || {
        (count..count + 4).for_each(|number| writer.send(&source, &numbered(number, 4)));
        writer.flush();
        count += 4;
    };
    write_to_each();

    until("it to be fenced", || {
        kafka.await_group(&source, "Stable", 2);
        slow.signal("STOP");
        let newcomer = router.spawn();
        kafka.await_group(&source, "PreparingRebalance", 3);
        // After a second more it joins again at once, and can commit before it has noticed that it was expelled.
        (0..2).for_each(|_| let_request_leave());
        kafka.expel(&source, "a");
        write_to_each();
        let_request_leave();
        slow.signal("CONT");
        until("all to be routed", || kafka.lag(&source, &source) == 0 || expelled.has_exited());
        newcomer.stop().succeeds();
        expelled.log().contains("fenced")
    });

    expelled.await_log("joining the group anew");
    slow.stop().succeeds();
    write_to_each();
    until("it to route them all", || kafka.lag(&source, &source) == 0);
    expelled.stop().succeeds();
    assert_eq!(Audit { duplicated: 0, ..Audit::of(kafka, &copy, count) }, Audit::CLEAN);
}

#[test]
fn a_static_member_stops_when_another_router_takes_its_instance_id() {
    let kafka = Broker::shared();
    let (source, copy) = topics(kafka, 1);
    let router = Router::between(kafka, &source, &copy).config("instance_id: same");
    let first = router.serve();

    let second = router.serve();

    first.wait().fails(1, "fenced").logs("its own `instance_id`");
    second.stop().succeeds();
}

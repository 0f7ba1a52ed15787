//! Faults in a cluster of three brokers.

use std::process::Command;
use std::sync::Mutex;

use wasm_router_tests::{Audit, Broker, Relay, Router, numbered, state_topic, until};

/// Two clusters at once would starve each other.
static CLUSTER: Mutex<()> = Mutex::new(());

#[test]
fn the_guarantees_hold_under_faults() {
    let _alone = CLUSTER.lock();
    // One round shows that Kafka behaves as the simulator's model does. The simulator tries the interleavings.
    for arguments in [
        "--rounds 1 --records 50000 --two-clusters",
        "--rounds 1 --records 50000 --protocol consumer --mixed --stateful --seed 2",
    ] {
        assert!(Command::new(env!("CARGO_BIN_EXE_chaos")).args(arguments.split(' ')).status().unwrap().success());
    }
}

#[test]
fn with_a_rack_the_router_reads_from_the_broker_in_it_and_from_the_leaders_while_that_is_away() {
    let _alone = CLUSTER.lock();
    let relays = [(); 3].map(|()| Relay::start());
    let kafka = Broker::start_relayed_cluster(&relays);
    let (source, copy) = (kafka.topic("source", 3), kafka.topic("copy", 3));
    let line = format!("run --brokers {} --from {source} --to {copy} -X client.rack=1", relays[0].address);
    let running = Router::new(&line).with("--data-path batches").serve();
    let route = |numbers: std::ops::Range<u64>| {
        kafka.write(&source, numbers.clone().map(|number| numbered(number, 3)));
        until("the copies", || running.metric("router_records_written_total") == numbers.end as f64);
    };
    let fetches = || relays.each_ref().map(|relay| relay.fetches());
    route(0..300);

    let before = fetches();
    route(300..600);
    let after = fetches();
    assert!(after[1] > before[1] && [after[0], after[2]] == [before[0], before[2]], "{before:?} {after:?}");

    kafka.node(1).kill();
    until("the cluster to drop the broker", || kafka.broker_count() == Some(2));
    route(600..900);
    assert_eq!(Audit::of(&kafka, &copy, 900), Audit::CLEAN);
}

/// The cluster's default is one.
#[test]
fn a_state_topic_has_as_many_replicas_as_its_source() {
    let _alone = CLUSTER.lock();
    let kafka = Broker::start_cluster();
    let (source, copy) = (kafka.topic("source", 2), kafka.topic("copy", 2));
    kafka.write(&source, [numbered(0, 2)]);

    let router = Router::between(&kafka, &source, &copy);
    router.with("--module builtin:dedupe --set id=offset --set within=1h").run_to_end().counts([1, 1, 0, 0]);

    assert_eq!(kafka.replica_counts(&state_topic(&source, &source)), Some(vec![3, 3]));
}

/// On a quiet topic, no later change of a connection makes librdkafka look for the group's new coordinator.
#[test]
fn a_quiet_static_router_commits_its_transactions_while_each_broker_in_turn_is_away() {
    let _alone = CLUSTER.lock();
    let kafka = Broker::start_cluster();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let running = Router::between(&kafka, &source, &copy).config("instance_id: a").with("--exactly-once").serve();
    let route = |number| {
        kafka.write(&source, [numbered(number, 1)]);
        until("the record to be committed", || kafka.lag(&source, &source) == 0);
    };
    route(0);

    for node in 0..3 {
        kafka.node(node).kill();
        until("the cluster to drop the broker", || kafka.broker_count() == Some(2));
        route(node as u64 + 1);
        until("the broker to start again", || kafka.node(node).start());
        until("every replica to be in sync", || kafka.is_in_sync());
    }

    running.stop();
    assert_eq!(Audit::of(&kafka, &copy, 4), Audit::CLEAN);
}

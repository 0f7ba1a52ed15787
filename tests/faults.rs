//! Faults in a cluster of three brokers.

use std::process::Command;
use std::sync::Mutex;

use wasm_router_tests::{Audit, Broker, Router, numbered, until};

/// Two clusters at once would starve each other.
static CLUSTER: Mutex<()> = Mutex::new(());

#[test]
fn the_guarantees_hold_under_faults() {
    let _alone = CLUSTER.lock();
    // One round shows that Kafka behaves as the simulator's model does. The simulator tries the interleavings.
    for arguments in ["--rounds 1 --records 50000", "--rounds 1 --records 50000 --protocol consumer --seed 2"] {
        assert!(Command::new(env!("CARGO_BIN_EXE_chaos")).args(arguments.split(' ')).status().unwrap().success());
    }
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

//! A plain copy, with the cluster a long round trip away.

use std::time::Duration;

use wasm_router_tests::{Broker, Relay};

use crate::contestants::Contestant::{BareLoop, Router};
use crate::contestants::Job::Copy;
use crate::rows::Rows;
use crate::trades::Workload;

const ROUND_TRIP: Duration = Duration::from_millis(100);

pub fn run(records: u64, rounds: u32) {
    let many = Workload::of(records);
    let one = Workload { partitions: 1, records: records / 10, ..many };
    let old = Workload { is_old: true, ..one };
    let (router, bare) = (Router(Copy), BareLoop(Copy));
    let groups = [
        ("12 partitions", many, &[bare, router][..]),
        ("1 partition", one, &[bare, router]),
        ("1 partition of old records", old, &[router]),
    ];
    let mut rows = Rows::new(&groups, &[]);
    let relay = Relay::start();
    let kafka = Broker::start_for_benchmark_behind(&relay);
    relay.set_round_trip(ROUND_TRIP);
    rows.compete(&kafka, &relay.address, rounds);

    println!("\nA copy at a round trip of {ROUND_TRIP:?}, medians of {rounds} turns\n");
    rows.print(&[
        ("12 partitions, against the bare loop", (router, many), (bare, many)),
        ("1 partition, against the bare loop", (router, one), (bare, one)),
        ("The same with old records", (router, old), (bare, one)),
    ]);
}

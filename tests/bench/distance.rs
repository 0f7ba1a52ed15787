//! A plain copy, with the cluster a long round trip away.

use std::time::Duration;

use wasm_router_tests::{Broker, Relay};

use crate::contestants::Contestant::{BareLoop, Router};
use crate::contestants::Job::Copy;
use crate::rows::Rows;
use crate::trades::Workload;

const ROUND_TRIP: Duration = Duration::from_millis(100);

pub fn run(records: u64, rounds: u32) {
    let (many, one) = (Workload::of(records), Workload { partitions: 1, ..Workload::of(records / 10) });
    let (router, bare) = (Router(Copy), BareLoop(Copy));
    let mut rows = Rows::new(&[("12 partitions", many, &[bare, router]), ("1 partition", one, &[bare, router])], &[]);
    let relay = Relay::start();
    let kafka = Broker::start_for_benchmark_behind(&relay);
    relay.set_round_trip(ROUND_TRIP);
    rows.compete(&kafka, &relay.address, rounds);

    println!("\nA copy at a round trip of {ROUND_TRIP:?}, medians of {rounds} turns\n");
    rows.print(&[
        ("12 partitions, against the bare loop", (router, many), (bare, many)),
        ("1 partition, against the bare loop", (router, one), (bare, one)),
    ]);
}

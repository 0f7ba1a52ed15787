//! What tables and state cost, beside Kafka Streams, and how that grows with the keys.

use wasm_router_tests::Broker;

use crate::contestants::Contestant::{Router, StreamsInMemory};
use crate::contestants::Job::{Dedupe, Lookup};
use crate::rows::Rows;
use crate::trades::{Accounts, Workload};

const KEYS: u64 = 1_000_000;

pub fn run(records: u64, rounds: u32) {
    let repeats = records / 2 / KEYS;
    let of = |records, accounts| Workload { accounts, ..Workload::of(records) };
    let (joined, repeated) =
        (of(records / 2, Accounts::InTable(KEYS)), of(repeats * KEYS, Accounts::Repeated(repeats)));
    let (large_table, unique) = (of(records / 2, Accounts::InTable(10 * KEYS)), of(10 * KEYS, Accounts::Repeated(1)));
    let (lookup, dedupe) = (Router(Lookup), Router(Dedupe(repeats)));
    let groups = [
        ("A million keys", joined, &[StreamsInMemory(Lookup), lookup][..]),
        ("Ten million keys", large_table, &[lookup]),
        ("A million keys", repeated, &[StreamsInMemory(Dedupe(repeats)), dedupe]),
        ("Ten million keys", unique, &[Router(Dedupe(1))]),
    ];
    let mut rows = Rows::new(&groups, &[]);
    let kafka = Broker::start_for_benchmark();
    rows.compete(&kafka, &kafka.address, rounds);

    println!("\n{} trades, medians of {rounds} turns\n", records / 2);
    rows.print(&[
        ("Lookup against Kafka Streams", (lookup, joined), (StreamsInMemory(Lookup), joined)),
        ("Dedupe against Kafka Streams", (dedupe, repeated), (StreamsInMemory(Dedupe(repeats)), repeated)),
        ("Lookup, ten million keys against one", (lookup, large_table), (lookup, joined)),
        ("Dedupe, ten million keys against one", (Router(Dedupe(1)), unique), (dedupe, repeated)),
    ]);
}

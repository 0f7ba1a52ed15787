//! CPU, speed and memory, with the broker on the same machine.

use wasm_router_tests::{Broker, root};

use crate::chart;
use crate::contestants::Contestant::{
    BareLoop, ExactlyOnce, LastRelease, Router, Streams, StreamsExactlyOnce, TunedLoop,
};
use crate::contestants::Job::{ByHeader, Chain, Copy, FanOut, Filter, Rewriting, Where, WhereTwoFields};
use crate::rows::Rows;
use crate::trades::{PARTITIONS, Workload};

pub fn run(records: u64, rounds: u32, only: &[String]) {
    let main = Workload::of(records);
    let (short, wide) = (Workload::of(records / 10), Workload { partitions: 10 * PARTITIONS, ..main });
    let (single, rejected) = (Workload { is_unbatched: true, ..short }, Workload { has_stale: true, ..main });
    let larger = Workload { padding: 750, ..Workload::of(records / 3) };
    let huge = Workload { padding: 100_000, ..Workload::of(records / 300) };
    let (filter, exactly_once) = (Router(Filter), ExactlyOnce(Filter));
    let fan_outs = [2, 20, 10, 100].map(|topics| Router(FanOut(topics)));
    // The machine's speed drifts, so those that are compared take their turns close together. Those that differ by
    // less than it drifts take twice as many.
    let groups = [
        ("Half", main, &[BareLoop(Filter), TunedLoop, LastRelease(Filter), StreamsExactlyOnce, Streams][..]),
        ("Half", main, &[filter, exactly_once]),
        ("1% rejected", rejected, &[filter, exactly_once]),
        ("120 partitions", wide, &[filter]),
        ("A tenth", short, &[filter, filter]),
        ("Half", main, &[exactly_once, filter]),
        ("120 partitions", wide, &[filter]),
        ("Half", main, &[Router(Where), Router(WhereTwoFields), Router(Chain)]),
        ("Half", main, &[Router(Rewriting), LastRelease(Rewriting), LastRelease(Rewriting), Router(Rewriting)]),
        ("All", main, &[LastRelease(ByHeader), Router(ByHeader), LastRelease(Copy), Router(Copy)]),
        ("All", main, &fan_outs),
        ("All", main, &fan_outs),
        ("One-record batches", single, &[LastRelease(Filter), filter]),
        ("1 KB", larger, &[Streams, filter]),
        ("100 KB", huge, &[Streams, filter]),
    ];
    let mut rows = Rows::new(&groups, only);
    let kafka = Broker::start_for_benchmark();
    rows.compete(&kafka, &kafka.address, rounds);

    let against_release = |name, job, workload| (name, (Router(job), workload), (LastRelease(job), workload));
    println!("\n{records} trades, medians of the turns in {rounds} rounds\n");
    rows.print(&[
        ("Example filter against Kafka Streams", (filter, main), (Streams, main)),
        ("Example filter against the bare loop", (filter, main), (BareLoop(Filter), main)),
        ("Example filter against the tuned loop", (filter, main), (TunedLoop, main)),
        against_release("Example filter against the last release", Filter, main),
        against_release("Filter and `builtin:map` against the last release", Rewriting, main),
        against_release("Keeping all by a header against the last release", ByHeader, main),
        against_release("Plain copy against the last release", Copy, main),
        against_release("One-record batches against the last release", Filter, single),
        ("`--where` against the example filter", (Router(Where), main), (filter, main)),
        ("`--where` on two fields against the example filter", (Router(WhereTwoFields), main), (filter, main)),
        ("Filter and `builtin:map` against the filter alone", (Router(Rewriting), main), (filter, main)),
        ("Three modules against the filter alone", (Router(Chain), main), (filter, main)),
        ("`--exactly-once` against at-least-once", (exactly_once, main), (filter, main)),
        ("`--exactly-once` against `exactly_once_v2`", (exactly_once, main), (StreamsExactlyOnce, main)),
        ("1% rejected against none", (filter, rejected), (filter, main)),
        ("The same with `--exactly-once`", (exactly_once, rejected), (exactly_once, main)),
        ("All the records against a tenth", (filter, main), (filter, short)),
        ("120 partitions against 12", (filter, wide), (filter, main)),
        ("20 destination topics against 2", (Router(FanOut(20)), main), (Router(FanOut(2)), main)),
        ("100 destination topics against 10", (Router(FanOut(100)), main), (Router(FanOut(10)), main)),
        ("1 KB records, against Kafka Streams", (filter, larger), (Streams, larger)),
        ("100 KB records, against Kafka Streams", (filter, huge), (Streams, huge)),
    ]);
    let bars = [filter, Router(Where), exactly_once, TunedLoop, BareLoop(Filter), Streams, StreamsExactlyOnce];
    let bars: Vec<_> = bars.into_iter().filter_map(|it| Some((it, rows.find((it, main))?))).collect();
    std::fs::write(root().join("target/performance.svg"), chart::draw(&bars)).expect("the chart is written");
}

//! Gives each contestant its turns on each workload, and prints the medians and their ratios.

use std::collections::HashMap;
use std::path::Path;

use wasm_router_tests::{Broker, Router, root};

use crate::contestants::Contestant::{
    self, BareLoop, Chain, ExactlyOnce, Filter, OtherBuild, Rewriting, Streams, StreamsExactlyOnce, TunedLoop, Where,
    WhereTwoFields,
};
use crate::trades::{PARTITIONS, Workload};
use crate::turn::{self, Checksum, Figures};
use crate::{chart, median};

struct Row {
    name: String,
    contestant: Contestant,
    workload: Workload,
    turns: Vec<Figures>,
}

impl Row {
    fn median(&self) -> Figures {
        let of = |figure: fn(&Figures) -> f64| median(self.turns.iter().map(figure));
        Figures {
            cpu_per_record: of(|it| it.cpu_per_record),
            per_second: of(|it| it.per_second),
            peak_mebibytes: of(|it| it.peak_mebibytes),
            stolen_percent: of(|it| it.stolen_percent),
        }
    }
}

pub fn run(records: u64, rounds: u32, only: &[String], against: Option<&'static Path>) {
    let main = Workload { records, partitions: PARTITIONS, padding: 0 };
    let (short, wide) = (Workload { records: records / 10, ..main }, Workload { partitions: 10 * PARTITIONS, ..main });
    let (larger, huge) = (
        Workload { records: records / 3, padding: 750, ..main },
        Workload { records: records / 300, padding: 100_000, ..main },
    );
    // The machine's speed drifts, so the closest comparisons take their turns next to the example filter.
    let other = against.map(OtherBuild);
    let field = [
        ("", main, &[BareLoop, TunedLoop, StreamsExactlyOnce, ExactlyOnce, Streams][..]),
        ("", main, other.as_slice()),
        ("", main, &[Filter, Where, WhereTwoFields]),
        ("120 partitions: ", wide, &[Filter]),
        ("A tenth of the records: ", short, &[Filter, Rewriting, Chain]),
        ("1 KB: ", larger, &[Streams, BareLoop, Filter]),
        ("100 KB: ", huge, &[Streams, BareLoop, Filter]),
    ];
    let rows = field.into_iter().flat_map(|(prefix, workload, contestants)| {
        contestants.iter().map(move |&contestant| Row {
            name: format!("{prefix}{}", contestant.name()),
            contestant,
            workload,
            turns: Vec::new(),
        })
    });
    let mut rows: Vec<_> =
        rows.filter(|row| only.is_empty() || only.iter().any(|text| row.name.contains(text))).collect();
    compete(&mut rows, rounds);

    println!("\n{records} trades, medians of {rounds} turns\n");
    println!("| Contestant | CPU ns per record | Records/s | Peak MiB | Stolen |\n|---|---|---|---|---|");
    for row in &rows {
        let Figures { cpu_per_record, per_second, peak_mebibytes, stolen_percent } = row.median();
        println!(
            "| {} | {cpu_per_record:.0} | {per_second:.0} | {peak_mebibytes:.0} | {stolen_percent:.0}% |",
            row.name
        );
    }
    let comparisons = [
        ("Example filter against Kafka Streams", (Filter, main), (Streams, main)),
        ("Example filter against the bare loop", (Filter, main), (BareLoop, main)),
        ("Example filter against the tuned loop", (Filter, main), (TunedLoop, main)),
        ("`--where` against the example filter", (Where, main), (Filter, main)),
        ("`--where` on two fields against the example filter", (WhereTwoFields, main), (Filter, main)),
        ("`--exactly-once` against at-least-once", (ExactlyOnce, main), (Filter, main)),
        ("`--exactly-once` against `exactly_once_v2`", (ExactlyOnce, main), (StreamsExactlyOnce, main)),
        ("All the records against a tenth", (Filter, main), (Filter, short)),
        ("120 partitions against 12", (Filter, wide), (Filter, main)),
        ("Rewriting against the filter alone", (Rewriting, short), (Filter, short)),
        ("Three modules against the filter alone", (Chain, short), (Filter, short)),
        ("1 KB records, against Kafka Streams", (Filter, larger), (Streams, larger)),
        ("100 KB records, against Kafka Streams", (Filter, huge), (Streams, huge)),
    ];
    println!("\n| Ratio | CPU per record | Records/s | Peak memory |\n|---|---|---|---|");
    let find = |wanted| rows.iter().find(|row| (row.contestant, row.workload) == wanted).map(Row::median);
    let builds = other.map(|other| ("Example filter against the other build", (Filter, main), (other, main)));
    for (name, a, b) in
        comparisons.into_iter().chain(builds).filter_map(|(name, a, b)| Some((name, find(a)?, find(b)?)))
    {
        let (cpu, speed, peak) =
            (a.cpu_per_record / b.cpu_per_record, a.per_second / b.per_second, a.peak_mebibytes / b.peak_mebibytes);
        println!("| {name} | {cpu:.2} | {speed:.2} | {peak:.2} |");
    }
    let bars = [Filter, Where, ExactlyOnce, TunedLoop, BareLoop, Streams, StreamsExactlyOnce];
    let bars: Vec<_> =
        bars.into_iter().filter_map(|contestant| Some((contestant, find((contestant, main))?))).collect();
    std::fs::write(root().join("target/performance.svg"), chart::draw(&bars)).expect("the chart is written");
}

fn compete(rows: &mut [Row], rounds: u32) {
    // Compiling a module takes memory once, and is in the table of languages.
    Router::new("run --module @filter --module @stamp_a --module builtin:ttl --module builtin:map --where true")
        .run()
        .succeeds();
    for row in rows.iter() {
        if let OtherBuild(program) = row.contestant {
            Router::new("run --module @filter").program(program).run().succeeds();
        }
    }
    let kafka = Broker::start_for_benchmark();
    let (mut sources, mut checksums) = (HashMap::new(), HashMap::new());
    for round in 1..=rounds {
        for Row { name, contestant, workload, turns } in rows.iter_mut() {
            let source = sources.entry(*workload).or_insert_with(|| {
                let source = kafka.topic("trades", workload.partitions);
                kafka.write(&source, workload.trades());
                source
            });
            let output = (*workload, contestant.is_streams(), *contestant == Rewriting, *contestant == Chain);
            let expected = *checksums.entry(output).or_insert_with(|| Checksum::expected(*contestant, *workload));
            let take = || turn::take(&kafka, *contestant, source, *workload, expected);
            turns.push(least_disturbed(&format!("round {round}, {name}"), take));
        }
    }
}

/// A turn is taken again for what the hypervisor stole, and never for its own figures.
fn least_disturbed(name: &str, take: impl Fn() -> Figures) -> Figures {
    const TOLERATED_PERCENT: f64 = 5.0;
    const MOST_TRIES: usize = 3;
    let mut tries = Vec::new();
    while tries.len() < MOST_TRIES {
        let Figures { cpu_per_record, per_second, peak_mebibytes, stolen_percent } = *tries.push_mut(take());
        eprintln!(
            "{name}: {cpu_per_record:.0} ns, {per_second:.0} records/s, {peak_mebibytes:.0} MiB, {stolen_percent:.0}% stolen"
        );
        if stolen_percent <= TOLERATED_PERCENT {
            break;
        }
    }
    tries.into_iter().min_by(|a, b| a.stolen_percent.total_cmp(&b.stolen_percent)).expect("a try")
}

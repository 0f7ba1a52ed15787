//! Contestants take turns on their workloads, and the medians and their ratios are printed.

use std::collections::HashMap;

use wasm_router_tests::Broker;

use crate::contestants::Contestant;
use crate::median;
use crate::trades::{Accounts, Workload, table_of};
use crate::turn::{self, Checksum, Figures};

pub type Entry = (Contestant, Workload);

struct Row {
    name: String,
    entry: Entry,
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
            restore_seconds: self.turns[0].restore_seconds.map(|_| of(|it| it.restore_seconds.unwrap_or_default())),
        }
    }
}

pub struct Rows {
    rows: Vec<Row>,
    /// The turns of a round, each as the index of its row.
    order: Vec<usize>,
}

impl Rows {
    /// Each group has a heading. If `only` is not empty, a row's name must hold one of its texts. A row has a
    /// turn in each round for each time that it is listed.
    pub fn new(groups: &[(&str, Workload, &[Contestant])], only: &[String]) -> Self {
        let (mut rows, mut order) = (Vec::<Row>::new(), Vec::new());
        for &(heading, workload, contestants) in groups {
            for &contestant in contestants {
                let name = format!("{heading}: {}", contestant.name());
                if only.is_empty() || only.iter().any(|text| name.contains(text)) {
                    let known = rows.iter().position(|row| row.entry == (contestant, workload));
                    order.push(known.unwrap_or(rows.len()));
                    if known.is_none() {
                        rows.push(Row { name, entry: (contestant, workload), turns: Vec::new() });
                    }
                }
            }
        }
        Self { rows, order }
    }

    /// The contestants reach the broker at `address`.
    pub fn compete(&mut self, kafka: &Broker, address: &str, rounds: u32) {
        self.rows.iter().for_each(|row| row.entry.0.compile_modules());
        let (mut sources, mut checksums) = (HashMap::new(), HashMap::new());
        for round in 1..=rounds {
            for &index in &self.order {
                let Row { name, entry, turns } = &mut self.rows[index];
                let (contestant, workload) = *entry;
                let source = sources.entry(workload).or_insert_with(|| {
                    let source = kafka.topic("trades", workload.partitions);
                    if let Accounts::InTable(_) = workload.accounts {
                        kafka.create(&table_of(&source), workload.partitions, &[]);
                    }
                    workload.write(&kafka.address, &source);
                    source
                });
                let output = (workload, contestant.is_streams(), contestant.job());
                let expected = *checksums.entry(output).or_insert_with(|| Checksum::expected(contestant, workload));
                let take = || turn::take(kafka, address, *entry, source, expected);
                turns.push(least_disturbed(&format!("round {round}, {name}"), take));
            }
        }
    }

    pub fn find(&self, entry: Entry) -> Option<Figures> {
        self.rows.iter().find(|row| row.entry == entry).map(Row::median)
    }

    pub fn print(&self, comparisons: &[(&str, Entry, Entry)]) {
        let restores = self.rows.iter().any(|row| row.median().restore_seconds.is_some());
        let (heading, rule) = if restores { (" Restore seconds |", "---|") } else { ("", "") };
        let cell = |figure: Option<f64>| figure.map(|figure| format!(" {figure:.2} |")).unwrap_or_default();
        println!(
            "| Contestant | CPU ns per record | Records/s | Peak MiB | Stolen |{heading}\n|---|---|---|---|---|{rule}"
        );
        for row in &self.rows {
            let Figures { cpu_per_record, per_second, peak_mebibytes, stolen_percent, restore_seconds } = row.median();
            let (name, restore) = (&row.name, cell(restore_seconds));
            println!(
                "| {name} | {cpu_per_record:.0} | {per_second:.0} | {peak_mebibytes:.0} | {stolen_percent:.0}% |{restore}"
            );
        }
        println!("\n| Ratio | CPU per record | Records/s | Peak memory |{heading}\n|---|---|---|---|{rule}");
        for &(name, a, b) in comparisons {
            if let (Some(a), Some(b)) = (self.find(a), self.find(b)) {
                let (cpu, speed) = (a.cpu_per_record / b.cpu_per_record, a.per_second / b.per_second);
                let restore = cell(a.restore_seconds.zip(b.restore_seconds).map(|(a, b)| a / b));
                println!("| {name} | {cpu:.2} | {speed:.2} | {:.2} |{restore}", a.peak_mebibytes / b.peak_mebibytes);
            }
        }
    }
}

/// A turn is taken again for what the hypervisor stole, and never for its own figures.
fn least_disturbed(name: &str, take: impl Fn() -> Figures) -> Figures {
    const TOLERATED_PERCENT: f64 = 5.0;
    const MOST_TRIES: usize = 3;
    let mut tries = Vec::new();
    while tries.len() < MOST_TRIES {
        let Figures { cpu_per_record, per_second, peak_mebibytes, stolen_percent, .. } = *tries.push_mut(take());
        eprintln!(
            "{name}: {cpu_per_record:.0} ns, {per_second:.0} records/s, {peak_mebibytes:.0} MiB, {stolen_percent:.0}% stolen"
        );
        if stolen_percent <= TOLERATED_PERCENT {
            break;
        }
    }
    tries.into_iter().min_by(|a, b| a.stolen_percent.total_cmp(&b.stolen_percent)).expect("a try")
}

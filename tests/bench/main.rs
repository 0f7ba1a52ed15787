//! The benchmark. Contestants take turns against one real broker, so only ratios within a run mean much.

mod bare_loop;
mod contest;
mod languages;
mod reloading;
mod trades;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Arguments {
    /// Run one part only
    #[command(subcommand)]
    part: Option<Part>,
    /// How many trades to route
    #[arg(long, global = true, default_value_t = 12_000_000, value_parser = clap::value_parser!(u64).range(500_000..))]
    records: u64,
    /// How many turns each contestant has
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[derive(Subcommand)]
enum Part {
    /// CPU, speed and memory of the router against the bare librdkafka loop
    Throughput,
    /// How long a reload takes, how long it holds records up, and what it does to memory
    Reload,
    /// Size, start-up time, speed and memory of each language, over a million records
    Languages,
    #[command(hide = true)]
    BareLoop { brokers: String, from: String, to: String },
}

fn main() {
    let Arguments { part, records, rounds } = Arguments::parse();
    match part {
        Some(Part::BareLoop { brokers, from, to }) => bare_loop::run(&brokers, &from, &to, records),
        Some(Part::Throughput) => contest::run(records, rounds),
        Some(Part::Reload) => reloading::run(),
        Some(Part::Languages) => languages::run(),
        None => {
            contest::run(records, rounds);
            reloading::run();
            languages::run();
        }
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

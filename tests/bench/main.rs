//! The benchmark. Contestants take turns against one real broker, so only ratios within a run mean much.

mod bare_loop;
mod chart;
mod contest;
mod contestants;
mod distance;
mod encodings;
mod formats;
mod growth;
mod inflation;
mod jobs;
mod languages;
mod latency;
mod mirror;
mod new_topics;
mod outage;
mod pipes;
mod reloading;
mod rows;
mod state;
mod trades;
mod turn;

use clap::{Parser, Subcommand};

use self::trades::Workload;

#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Arguments {
    /// Run one part only
    #[command(subcommand)]
    part: Option<Part>,
    /// How many trades to route
    #[arg(long, global = true, default_value_t = 12_000_000, value_parser = clap::value_parser!(u64).range(3_000_000..))]
    records: u64,
    /// How many rounds there are, in each of which every contestant has a turn
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[derive(Subcommand)]
enum Part {
    /// CPU, speed and memory against Kafka Streams, librdkafka and the last release; it draws target/performance.svg
    Throughput {
        /// Only the rows whose names hold one of these texts
        only: Vec<String>,
    },
    /// Routing on one field of JSON, Avro and Protobuf, and the first start of a JSON job
    Formats,
    /// A lookup and dropping duplicates with a million keys, against Kafka Streams, and with ten million
    State,
    /// A plain copy at a round trip of 100 ms, against librdkafka
    Distance,
    /// A copy between two clusters, nearby and at a round trip of 100 ms, against MirrorMaker 2
    Mirror {
        /// Only the rows whose names hold one of these texts
        only: Vec<String>,
    },
    /// Memory on 2 GB of records that are stored a hundred times smaller, and more
    Inflation,
    /// End-to-end latency at a steady 10,000 records a second, and the CPU of an idle router
    Latency,
    /// Memory and CPU of fifty idle jobs in one process, against a process for each
    Jobs,
    /// Stdin to stdout, against jq
    Pipes,
    /// How the CPU grows with the items of a list, with blank lines and with patterns
    Growth,
    /// Records for topics that the router has not seen, and for missing ones, at a round trip of 100 ms
    NewTopics,
    /// Memory while the output's cluster is down
    Outage,
    /// How long a reload takes, how long it holds records up, and what it does to memory
    Reload,
    /// Size, start-up time, speed and memory of each language, over a million records, against the last release
    Languages,
    /// Write the trades to a topic of your own, to profile with
    Fill { brokers: String, topic: String, partitions: i32 },
    #[command(hide = true)]
    BareLoop {
        brokers: String,
        from: String,
        to: String,
        #[arg(long)]
        keep_all: bool,
    },
}

fn main() {
    let Arguments { part, records, rounds } = Arguments::parse();
    let all = [
        Part::Throughput { only: Vec::new() },
        Part::Formats,
        Part::State,
        Part::Distance,
        Part::Mirror { only: Vec::new() },
        Part::Inflation,
        Part::Latency,
        Part::Jobs,
        Part::Pipes,
        Part::Growth,
        Part::NewTopics,
        Part::Outage,
        Part::Reload,
        Part::Languages,
    ];
    for part in part.map_or(all.into(), |part| vec![part]) {
        match part {
            Part::Throughput { only } => contest::run(records, rounds, &only),
            Part::Formats => formats::run(records, rounds),
            Part::State => state::run(records, rounds),
            Part::Distance => distance::run(records, rounds),
            Part::Mirror { only } => mirror::run(records, rounds, &only),
            Part::Inflation => inflation::run(),
            Part::Latency => latency::run(rounds),
            Part::Jobs => jobs::run(),
            Part::Pipes => pipes::run(rounds),
            Part::Growth => growth::run(rounds),
            Part::NewTopics => new_topics::run(rounds),
            Part::Outage => outage::run(),
            Part::Reload => reloading::run(),
            Part::Languages => languages::run(rounds),
            Part::Fill { brokers, topic, partitions } => {
                Workload { partitions, ..Workload::of(records) }.write(&brokers, &topic);
            }
            Part::BareLoop { brokers, from, to, keep_all } => bare_loop::run(&brokers, &from, &to, keep_all, &[]),
        }
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

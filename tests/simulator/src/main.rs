//! Runs the real core and the real Kafka client against a model of Kafka, with a clock of its own and faults that a seed chooses.

mod brokers;
mod calls;
mod campaign;
mod chance;
mod checker;
mod connections;
mod consumer;
mod counter;
mod history;
mod kafka;
mod modules;
mod planted_bugs;
mod router;
mod scenario;
mod source_log;
mod state_log;
mod world;

use std::process::ExitCode;

use clap::Parser;

/// Runs the router's core against a model of Kafka. Of each four seeds, the odd ones are exactly once, and the last two use the router's own client. About one in four has state.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to run
    #[arg(default_value_t = 10_000)]
    runs: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Replay this seed, and print all that happens in it
    #[arg(long, conflicts_with_all = ["runs", "from"])]
    seed: Option<u64>,
    /// Plant each known bug in a copy of the core, and say after how many seeds it is caught
    #[arg(long, conflicts_with_all = ["seed", "from"])]
    planted_bugs: bool,
    /// Plant only the bugs whose descriptions hold one of these texts
    #[arg(long, requires = "planted_bugs")]
    only: Vec<String>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let has_passed = match arguments.seed {
        Some(seed) => replay(seed),
        None if arguments.planted_bugs => planted_bugs::hunt(arguments.runs, &arguments.only).unwrap_or_else(|error| {
            eprintln!("cannot plant the bugs: {error}");
            false
        }),
        None => {
            let report = campaign::run(arguments.from..arguments.from.saturating_add(arguments.runs));
            match report.failure {
                Some((seed, _)) => replay(seed),
                None => {
                    println!("{report}all passed");
                    true
                }
            }
        }
    };
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(seed: u64) -> bool {
    let (history, has_passed) = campaign::replay(seed);
    println!("{history}");
    has_passed
}

//! `router`: a Kafka content router whose logic is sandboxed WebAssembly.

mod app;
mod cli;
mod config;
mod flow;
mod kafka;
mod pipeline;
mod problem;
mod project;
mod registry;
mod sandbox;
mod security;
mod stdio;
mod telemetry;

/// It also serves librdkafka, which allocates several times for each record.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

//! Records on stdin and stdout.

mod closed;
mod reader;
mod records;
mod stdin;
mod stdout;

pub use closed::was_stdout_closed;
pub use reader::{TableFile, read, read_table};
pub use records::write_record;
pub use stdin::Stdin;
pub use stdout::Stdout;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

//! The rules of routing, with no I/O, clock or thread: events and the time go into a [`Worker`], and requests come
//! out. `docs/design.md` follows one record through it.

mod arrivals;
mod assignment;
mod budget;
mod byte_map;
mod committer;
mod data_path;
mod delay;
mod destinations;
mod dispatcher;
mod error_policy;
mod fetch_queue;
mod held;
mod held_letters;
mod ledger;
mod max_rate;
mod metadata;
mod modules;
mod outcomes;
mod partition;
mod placed;
mod ports;
mod problem;
mod producer;
mod record;
mod routing;
mod send_queue;
mod settings;
mod size;
mod state;
mod tables;
mod telemetry;
mod time;
mod worker;
mod write;

pub use byte_map::{Entry, NEVER};
pub use committer::{CommitterState, Recovery};
pub use max_rate::MaxRate;
pub use modules::{
    Call, Chain, Drafts, Failed, Fault, Instance, Module, Pass, Profile, Progress, ReloadOutcome, Rollout, Routed,
    Version,
};
pub use ports::*;
pub use problem::{Kind, Problem, is_no_break_space, nearest};
pub use record::*;
pub use routing::{Routing, UnknownTopic};
pub use settings::*;
pub use size::Size;
pub use state::{ModuleState, PartitionState, Restoration, StateEraser, StateSettings, WriteError, state_topic};
pub use tables::{Table, Tables};
pub use telemetry::*;
pub use time::{Now, PATIENCE, TimeSlice};
pub use worker::{Flow, GRACE, Worker};
pub use write::Run;

/// For what is looked up for each record or batch. Its order is that of insertion, so a seed replays.
pub type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::FixedState>;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "an `Instant` has no other constructor")]
fn some_instant() -> std::time::Instant {
    std::time::Instant::now()
}

//! The commands: each puts the parts together for a job, and sees it through.

mod admin;
mod aspects;
mod clusters;
mod control;
mod crash;
mod demo;
mod diff;
mod disagreement;
mod dlq;
mod explain;
mod folder;
mod inspect;
mod known_destinations;
mod launch;
mod lint;
mod loader;
mod offsets;
mod push;
mod rehearsal;
mod reload;
mod run;
mod scaffold;
mod tables;
mod test;
mod watch;
mod worker_settings;

pub use crash::exit_on_panic;
pub use demo::demo;
pub use diff::diff;
pub use dlq::{Filter, list_dead_letters, replay_dead_letters};
pub use explain::explain;
pub use inspect::inspect;
pub use lint::lint;
pub use offsets::{Target, reset_offsets, show_offsets};
pub use push::push;
pub use run::run;
pub use scaffold::{build, new};
pub use test::test;

/// The exit status of a command that has already said all there is to say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Success = 0,
    Failure = 1,
    /// Bad arguments, config or module.
    Invalid = 2,
}

//! The commands: each puts the parts together for a job, and sees it through.

mod admin;
mod clusters;
mod connections;
mod control;
mod crash;
mod demo;
mod diff;
mod disagreement;
mod inspect;
mod lint;
mod loader;
mod reload;
mod run;
mod scaffold;
mod status;
mod tables;
mod test;
mod watch;
mod worker_settings;

pub use crash::exit_on_panic;
pub use demo::demo;
pub use diff::diff;
pub use inspect::inspect;
pub use lint::lint;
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

//! The commands: each puts a pipeline together from a job, and sees it through.

mod admin;
mod clusters;
mod control;
mod demo;
mod diff;
mod disagreement;
mod loader;
mod reload;
mod run;
mod status;
mod watch;

pub use demo::demo;
pub use diff::diff;
pub use run::run;

/// How a command ended that has already said all there is to say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Success,
    Failure,
}

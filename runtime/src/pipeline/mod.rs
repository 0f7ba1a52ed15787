//! Takes records from a source, through the modules, to a sink. Every command that routes uses this.

mod chain;
mod destinations;
mod dispatch;
mod intake;
mod lineup;
mod outputs;
mod pace;
mod passage;
mod probation;
mod rollout;
mod watchdog;
mod work;
mod worker;

pub use chain::{Chain, StartError};
pub use dispatch::Dispatcher;
pub use outputs::Outputs;
pub use passage::{Passage, Progress, Routed};
pub use rollout::{Outcome as ReloadOutcome, Rollout, Version};
pub use worker::{Shared, Worker, current_thread_waker};

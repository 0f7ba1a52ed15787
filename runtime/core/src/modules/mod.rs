//! Takes records through the users' modules, and replaces those modules while records flow.

mod chain;
mod chains;
mod guarded_pass;
mod instance;
mod pace;
mod pass;
mod probation;
mod rollout;

pub use chain::Chain;
pub(crate) use chains::{Chains, VersionHandle};
pub(crate) use guarded_pass::{GuardedPass, GuardedProgress};
pub use instance::{Call, Drafts, Fault, Instance, Module, Profile};
pub use pass::{Failed, Pass, Progress, Routed};
pub use rollout::{ReloadOutcome, Rollout, Version};

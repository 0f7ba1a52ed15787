//! What the core needs from a module. The sandbox implements it with WebAssembly, and the simulator with scripts.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::{Acknowledgement, Batch, Draft, Failure, Hook, ModuleState, OnError, Position, Problem, Topic, Verdict};

/// A loaded module, from which each worker has an instance.
pub trait Module: Any + Send + Sync {
    fn name(&self) -> &str;

    /// `sha256:` and the hash of its file.
    fn digest(&self) -> &str;

    /// Enough of the digest to tell versions apart in a log.
    fn short_digest(&self) -> &str {
        let digest = self.digest();
        digest.get(.."sha256:".len() + 12).unwrap_or(digest)
    }
}

/// One worker's instance of a module. After a fault it starts afresh on its next call.
pub trait Instance: Send {
    fn profile(&self) -> &Profile;

    /// No hook has run since it was configured, so no earlier record can be to blame for a fault.
    fn is_fresh(&self) -> bool;

    /// Also returns how long the call took.
    fn call(&mut self, call: Call<'_>) -> (Result<(), Fault>, Duration);
}

/// What is known of an instance once it has started.
#[derive(Clone)]
pub struct Profile {
    pub name: Arc<str>,
    pub hooks: Vec<Hook>,
    /// `None` takes the job's.
    pub on_error: Option<OnError>,
    pub time_limit: Duration,
    /// Whether a deciding hook takes many records in one call.
    pub takes_batches: bool,
    pub uses_state: bool,
    pub declared_topics: BTreeSet<Topic>,
    /// What it has found in its config that cannot work.
    pub mistakes: Vec<Problem>,
}

pub enum Call<'a> {
    /// Appends a verdict for one or more of the first drafts. A module that uses state is lent that of their partition.
    Decide(Hook, Drafts<'a>, Option<&'a mut ModuleState>, &'a mut Vec<Verdict>),
    Acknowledge(&'a [Acknowledgement]),
    Commit(&'a [Position]),
    Close,
}

/// The records of one call.
#[derive(Clone, Copy)]
pub struct Drafts<'a> {
    pub batch: &'a Batch,
    pub drafts: &'a [Draft],
    /// Where a draft is headed if no module has said otherwise.
    pub default_topic: Option<&'a Topic>,
}

/// Why a call gave no answer. Either way, the instance's memory is lost.
#[derive(Debug)]
pub enum Fault {
    Crash(Failure),
    /// No fault of the records: make the same call again later.
    Outage(String),
}

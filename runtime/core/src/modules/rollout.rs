//! Which version of the modules is running, and which one it falls back to. All workers share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tracing::{error, info};

use super::probation::{Mark, Probation};
use super::{Chain, Module};
use crate::{Metrics, Reload, Text};

pub struct Version {
    /// Counts from 1, for this run only.
    pub number: u64,
    pub modules: Vec<Arc<dyn Module>>,
}

impl Version {
    pub fn describe(&self) -> String {
        let describe = |module: &Arc<dyn Module>| format!("`{}` {}", module.name(), module.short_digest());
        let modules: Vec<_> = self.modules.iter().map(describe).collect();
        format!(
            "version {} ({})",
            self.number,
            if modules.is_empty() { "no modules".to_owned() } else { modules.join(", ") }
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReloadOutcome {
    Applied,
    Unchanged,
    Refused,
    RolledBack,
}

impl ReloadOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Unchanged => "unchanged",
            Self::Refused => "refused",
            Self::RolledBack => "rolled_back",
        }
    }
}

#[derive(Clone)]
pub struct Status {
    pub current: Arc<Version>,
    /// During probation: the last version that passed its own, and then the one before this, if that is
    /// another. Each comes with its own probation, as far as it had got.
    pub fallbacks: Vec<(Arc<Version>, Probation)>,
    pub probation: Probation,
    /// The latest reload or rollback, with its Unix time in milliseconds and what there is to say about it.
    pub last_change: Option<(ReloadOutcome, i64, String)>,
    /// The version that was rolled back, until another is installed.
    pub rolled_back: Option<Arc<Version>>,
}

struct State {
    status: Status,
    issued: u64,
    /// Chains that are ready, and that each worker has yet to pick up.
    ready: Vec<Vec<(u64, Chain)>>,
}

pub struct Rollout {
    state: Mutex<State>,
    revision: AtomicU64,
    settings: Reload,
    metrics: Arc<Metrics>,
}

impl Rollout {
    /// `chains` has one for each worker.
    pub fn new(modules: Vec<Arc<dyn Module>>, chains: Vec<Chain>, settings: &Reload, metrics: &Arc<Metrics>) -> Self {
        let current = Arc::new(Version { number: 1, modules });
        let state = State {
            status: Status {
                current,
                fallbacks: Vec::new(),
                probation: Probation::default(),
                last_change: None,
                rolled_back: None,
            },
            issued: 1,
            ready: chains.into_iter().map(|chain| vec![(1, chain)]).collect(),
        };
        let rollout = Self {
            state: Mutex::new(state),
            revision: AtomicU64::new(0),
            settings: settings.clone(),
            metrics: Arc::clone(metrics),
        };
        // So that each series is shown from the start.
        for outcome in [ReloadOutcome::Applied, ReloadOutcome::Refused, ReloadOutcome::RolledBack] {
            drop(metrics.reloads(outcome.name()));
        }
        rollout.announce(&rollout.state.lock().status);
        rollout
    }

    pub fn status(&self) -> Status {
        self.state.lock().status.clone()
    }

    pub fn install(&self, modules: Vec<Arc<dyn Module>>, chains: Vec<Chain>, unix_ms: i64) -> Arc<Version> {
        let mut state = self.state.lock();
        state.issued += 1;
        let version = Arc::new(Version { number: state.issued, modules });
        for (ready, chain) in state.ready.iter_mut().zip(chains) {
            ready.push((version.number, chain));
        }
        let status = &mut state.status;
        let replaced = std::mem::replace(&mut status.current, Arc::clone(&version));
        let left = std::mem::replace(&mut status.probation, Probation::new(&self.settings));
        status.fallbacks.truncate(1);
        if self.settings.probation > 0 {
            status.fallbacks.push((replaced, left));
        }
        status.rolled_back = None;
        self.note(status, ReloadOutcome::Applied, &version.describe(), unix_ms);
        self.announce(status);
        version
    }

    pub fn record_refusal(&self, detail: &str, unix_ms: i64) {
        self.note(&mut self.state.lock().status, ReloadOutcome::Refused, detail, unix_ms);
    }

    /// Changes when a worker has something to collect.
    pub(super) fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    /// The versions to keep, current and fallbacks, and the worker's new chains.
    pub(super) fn collect(&self, worker: usize) -> (u64, Vec<u64>, Vec<(u64, Chain)>) {
        let mut state = self.state.lock();
        let chains = std::mem::take(&mut state.ready[worker]);
        (
            state.status.current.number,
            state.status.fallbacks.iter().map(|(version, _)| version.number).collect(),
            chains,
        )
    }

    /// Whether probation has ended, or will have after `ahead` more records.
    pub(super) fn has_passed(&self, version: u64, ahead: u32) -> bool {
        let status = &self.state.lock().status;
        status.current.number == version && status.probation.records_left <= ahead.into()
    }

    /// Counts records against a version's probation. Returns the first that calls for a rollback.
    pub(super) fn count(&self, version: u64, mut marks: impl Iterator<Item = Mark>) -> Option<usize> {
        let status = &mut self.state.lock().status;
        if status.current.number != version {
            // Another worker has rolled it back, or a newer one has replaced it.
            return marks.position(|mark| matches!(mark, Mark::Failed { .. }));
        }
        let refused = marks.position(|mark| !status.probation.admit(mark, &self.settings));
        if status.probation.records_left == 0 && !status.fallbacks.is_empty() {
            status.fallbacks.clear();
            info!("{} has passed its probation", status.current.describe());
            self.announce(status);
        }
        refused
    }

    /// Does nothing if the version is no longer on probation. The fallback takes up its own where it left off.
    pub(super) fn roll_back(&self, version: u64, to: u64, reason: &str, unix_ms: i64) {
        let status = &mut self.state.lock().status;
        if status.current.number != version {
            return;
        }
        let Some(index) = status.fallbacks.iter().position(|(fallback, _)| fallback.number == to) else { return };
        let (fallback, left) = status.fallbacks.remove(index);
        status.fallbacks.truncate(index);
        let failed = std::mem::replace(&mut status.current, fallback);
        let detail = format!("{} {reason}", failed.describe());
        error!("rolled back to {}, because {}", status.current.describe(), Text(&detail));
        (status.probation, status.rolled_back) = (left, Some(failed));
        self.note(status, ReloadOutcome::RolledBack, &detail, unix_ms);
        self.announce(status);
    }

    fn note(&self, status: &mut Status, outcome: ReloadOutcome, detail: &str, unix_ms: i64) {
        self.metrics.reloads(outcome.name()).inc();
        status.last_change = Some((outcome, unix_ms, detail.to_owned()));
    }

    fn announce(&self, status: &Status) {
        self.metrics.set_modules(status.current.modules.iter().map(|module| (module.name(), module.digest())));
        self.revision.fetch_add(1, Ordering::Release);
    }
}

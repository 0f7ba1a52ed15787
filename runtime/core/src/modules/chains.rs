//! The chains that one worker holds: the current one, its fallbacks, and those still owed acknowledgements.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::chain::Cursor;
use super::{Chain, Rollout};
use crate::assignment::Assignment;
use crate::write::Write;
use crate::{Acknowledgement, Position, TimeSlice, Topic};

/// Names a version of the modules, and keeps the worker's chain of it open.
#[derive(Clone)]
pub struct VersionHandle(Rc<u64>);

impl VersionHandle {
    pub fn number(&self) -> u64 {
        *self.0
    }
}

struct OpenChain {
    chain: Chain,
    handle: VersionHandle,
    owed: VecDeque<Owed>,
}

/// The writes settle only when the modules have seen this, so that `on-commit` comes after it.
#[derive(Default)]
struct Owed {
    acknowledgements: Vec<Acknowledgement>,
    writes: Vec<Write>,
    /// `Some` once the modules have seen a part of it.
    cursor: Option<Cursor>,
}

pub struct Chains {
    pub rollout: Arc<Rollout>,
    worker: usize,
    revision: u64,
    /// By version.
    open: BTreeMap<u64, OpenChain>,
    current: u64,
    fallbacks: Vec<u64>,
    owed_commits: Vec<Vec<Position>>,
    /// The topics that new chains have declared, until the worker takes them.
    pub declared_topics: Vec<Topic>,
}

impl Chains {
    pub fn new(rollout: &Arc<Rollout>, worker: usize) -> Self {
        let mut chains = Self {
            rollout: Arc::clone(rollout),
            worker,
            revision: 0,
            open: BTreeMap::new(),
            current: 0,
            fallbacks: Vec::new(),
            owed_commits: Vec::new(),
            declared_topics: Vec::new(),
        };
        chains.follow_rollout();
        chains
    }

    /// Takes up a new version, or a rollback.
    pub fn follow_rollout(&mut self) {
        let revision = self.rollout.revision();
        if std::mem::replace(&mut self.revision, revision) == revision {
            return;
        }
        let new;
        (self.current, self.fallbacks, new) = self.rollout.collect(self.worker);
        for (version, chain) in new {
            self.declared_topics.extend(chain.declared_topics().cloned());
            let handle = VersionHandle(Rc::new(version));
            self.open.insert(version, OpenChain { chain, handle, owed: VecDeque::new() });
        }
    }

    /// Closes the replaced chains that no batch and no copy refers to any more.
    pub fn close_unused(&mut self, now: Instant) {
        let is_unused = |version: &u64, open: &mut OpenChain| {
            let may_route = *version == self.current || self.fallbacks.contains(version);
            !may_route && Rc::strong_count(&open.handle.0) == 1 && open.owed.is_empty()
        };
        for (_, open) in self.open.extract_if(.., is_unused) {
            open.chain.close(now);
        }
    }

    /// The current version, and its fallbacks if it is on probation.
    pub(super) fn versions(&self) -> (VersionHandle, Vec<VersionHandle>) {
        let handle = |version: &u64| self.open[version].handle.clone();
        (handle(&self.current), self.fallbacks.iter().map(handle).collect())
    }

    /// The current version, if none of its hooks sees records or copies, and it is not on probation.
    pub fn blind_version(&self) -> Option<VersionHandle> {
        let OpenChain { chain, handle, .. } = &self.open[&self.current];
        let is_blind = chain.deciding.is_empty() && !chain.wants_acknowledgements();
        (is_blind && self.fallbacks.is_empty()).then(|| handle.clone())
    }

    pub(super) fn chain(&mut self, version: &VersionHandle) -> &mut Chain {
        &mut self.open_chain(version.number()).chain
    }

    fn open_chain(&mut self, version: u64) -> &mut OpenChain {
        self.open.get_mut(&version).expect("a chain is open while it is current or has a handle")
    }

    pub fn wants_acknowledgements(&mut self, version: &VersionHandle) -> bool {
        self.chain(version).wants_acknowledgements()
    }

    /// Owes the outcomes of copies to the version that made them, and settles `write` after that.
    pub fn owe(
        &mut self,
        version: &VersionHandle,
        acknowledgements: impl IntoIterator<Item = Acknowledgement>,
        write: Option<Write>,
    ) {
        let queue = &mut self.open_chain(version.number()).owed;
        let owed = match queue.back_mut() {
            Some(owed) if owed.cursor.is_none() => owed,
            _ => queue.push_back_mut(Owed::default()),
        };
        owed.acknowledgements.extend(acknowledgements);
        owed.writes.extend(write);
    }

    pub fn owe_commit(&mut self, offsets: Vec<Position>) {
        self.owed_commits.push(offsets);
    }

    /// Runs the hooks that only observe. Returns true when nothing is owed any more.
    pub fn deliver(&mut self, assignment: &mut Assignment, time: &mut TimeSlice) -> bool {
        for open in self.open.values_mut() {
            while let Some(owed) = open.owed.front_mut() {
                if !open.chain.acknowledge(&owed.acknowledgements, owed.cursor.get_or_insert_default(), time) {
                    return false;
                }
                for write in owed.writes.drain(..) {
                    assignment.settle(write);
                }
                open.owed.pop_front();
            }
        }
        self.deliver_commits(time);
        true
    }

    fn deliver_commits(&mut self, time: &mut TimeSlice) {
        for offsets in std::mem::take(&mut self.owed_commits) {
            self.open_chain(self.current).chain.commit(&offsets, time);
        }
    }

    pub fn close(mut self, time: &mut TimeSlice) {
        self.deliver_commits(time);
        self.follow_rollout();
        for open in self.open.into_values() {
            open.chain.close(time.instant());
        }
    }
}

//! How a worker ends: it reads no more, finishes its writes, and commits what has settled.

use std::time::{Duration, Instant};

use tracing::info;

use super::Worker;
use crate::partition::Partition;
use crate::{Commits, Problem};

/// For the last commit after a drain that failed, and for leaving the group.
pub const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Running,
    /// Finishing its writes, until this deadline.
    Draining(Instant),
    /// No more writes will finish. Committing what has settled, until this deadline.
    Leaving(Instant),
}

impl Worker {
    /// Reads no more. What is read but not routed is dropped only if the next run will read it again.
    pub(super) fn drain(&mut self, drops_unrouted: bool, now: Instant) {
        self.path.is_paused = false;
        if drops_unrouted {
            for partition in self.path.assignment.iter_mut() {
                partition.close();
            }
        }
        if self.phase == Phase::Running {
            if self.problem.is_none() && self.input.must_finish_joining {
                info!("waiting for the group to answer, so that no member is left behind in it");
            }
            self.phase = Phase::Draining(now + self.settings.drain_timeout);
        }
    }

    /// A record has stopped the router, so nothing that follows it may be routed.
    pub(super) fn halt(&mut self, problem: Problem, now: Instant) {
        self.problem.get_or_insert(problem);
        self.drain(true, now);
    }

    pub(super) fn leave(&mut self, problem: Option<Problem>, now: Instant) {
        self.problem = self.problem.take().or(problem);
        for partition in self.path.assignment.iter_mut() {
            partition.close();
            partition.given_up_from = Some(0);
        }
        self.path.dispatcher.producer.drop_unwanted(&mut self.path.assignment);
        if !self.is_leaving() {
            self.phase = Phase::Leaving(now + GRACE);
        }
    }

    pub(super) fn is_leaving(&self) -> bool {
        matches!(self.phase, Phase::Leaving(_))
    }

    /// Nothing more will be fetched.
    pub(super) fn has_ended(&self) -> bool {
        let is_cut_short = self.is_stopping() && self.settings.can_replay();
        self.has_input_ended || is_cut_short || self.problem.is_some() || self.is_leaving()
    }

    pub(super) fn is_done(&mut self, owes_nothing: bool, now: Instant) -> bool {
        if !self.has_ended() && self.phase == Phase::Running {
            return false;
        }
        let is_drained = self.has_ended() && owes_nothing && self.path.assignment.iter().all(Partition::is_idle);
        let is_committed = self.path.assignment.iter().all(|partition| self.is_committed(partition));
        match self.phase {
            Phase::Running => is_drained && is_committed,
            Phase::Draining(deadline) if is_drained && is_committed => {
                now >= deadline || self.problem.is_some() || !self.input.must_finish_joining
            }
            Phase::Draining(deadline) if now < deadline => false,
            Phase::Draining(_) => {
                self.leave(Some(self.drain_timeout_problem(now)), now);
                self.is_done(owes_nothing, now)
            }
            // The copies that were given up would be missing from a transaction.
            Phase::Leaving(deadline) => self.settings.is_transactional() || is_committed || now >= deadline,
        }
    }

    fn drain_timeout_problem(&self, now: Instant) -> Problem {
        let why = self.trouble(now).unwrap_or_else(|| "records are still in flight".to_owned());
        let problem =
            Problem::failed(format!("gave up after `drain_timeout` ({:?}): {why}", self.settings.drain_timeout));
        problem.help(match self.settings.commits {
            Commits::Transactions { .. } => {
                "nothing is lost: they are not committed, and the next run reads them again"
            }
            Commits::Offsets | Commits::OffsetsAndState { .. } | Commits::CheckOnly => {
                "nothing is lost: the next run reads those records again, and may write them twice"
            }
            Commits::Never => "the count of written records says how far the input got",
        })
    }
}

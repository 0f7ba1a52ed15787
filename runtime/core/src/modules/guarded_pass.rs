//! One batch on its way through a chain, with the trial that protects it from a version on probation.
//!
//! When a new version misbehaves or fails records, the old one is given the same records. Those that it
//! fails too are at fault themselves. The others count against the new version, and if that is rolled
//! back, the old one's results are used. The state has the writes of only one of the two at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Instant;

use super::probation::Mark;
use super::{Chains, Failed, Pass, Progress, Rollout, Routed, VersionHandle};
use crate::destinations::Waiting;
use crate::dispatcher::Dispatcher;
use crate::state::SetAside;
use crate::{Batch, Cause, Failure, Now, OnError, PartitionState, TimeSlice};

pub struct GuardedPass {
    /// The version that the results come from.
    version: VersionHandle,
    /// The nearest is last.
    fallbacks: Vec<VersionHandle>,
    pass: Pass,
    /// The first record that has not come out yet.
    next: u32,
    /// Results of a version on probation that are not judged yet, with when they came.
    unjudged: Option<(Routed, Instant)>,
    trial: Option<Trial>,
    /// `Some` from when a trial's writes take the place of these, until it is judged.
    own_writes: Option<SetAside>,
    /// Records that the fallback fails too.
    excused: BTreeSet<u32>,
    ready: VecDeque<Routed>,
}

struct Trial {
    /// An index into `fallbacks`.
    fallback: usize,
    pass: Pass,
    began: Instant,
    suspicion: Suspicion,
    results: Vec<Routed>,
}

enum Suspicion {
    /// A trap, a limit or an invalid verdict, on one of these records. One is enough for a rollback.
    Misbehaviour(Range<u32>, Failure),
    /// The new version's results, and the records among them that failed.
    Errors(Routed, BTreeMap<u32, Failed>),
}

pub enum GuardedProgress {
    Routed(Routed),
    OutOfTime,
    Outage(String),
    /// A destination is being looked up.
    Waiting(Waiting),
    Done,
}

impl Suspicion {
    fn end(&self) -> u32 {
        match self {
            Self::Misbehaviour(suspects, _) => suspects.end,
            Self::Errors(routed, _) => routed.records.end,
        }
    }

    /// A failure after which the old chain kept the record excuses only a failure like it.
    fn is_excused_by(&self, old: &Failed) -> bool {
        match self {
            _ if old.policy != OnError::Keep => true,
            Self::Misbehaviour(..) => !old.failure.cause.is_deliberate(),
            Self::Errors(_, errors) => errors.get(&old.record).is_some_and(|new| new.policy == OnError::Keep),
        }
    }
}

impl GuardedPass {
    /// The version is chosen here, once, so that a reload takes effect between two batches.
    pub fn new(batch: &Batch, chains: &Chains) -> Self {
        let (version, fallbacks) = chains.versions();
        Self {
            version,
            fallbacks,
            pass: Pass::new(0..batch.len()),
            next: 0,
            unjudged: None,
            trial: None,
            own_writes: None,
            excused: BTreeSet::new(),
            ready: VecDeque::new(),
        }
    }

    pub fn version(&self) -> &VersionHandle {
        &self.version
    }

    pub fn advance(
        &mut self,
        batch: &Batch,
        chains: &mut Chains,
        dispatcher: &mut Dispatcher,
        mut state: Option<&mut PartitionState>,
        time: &mut TimeSlice,
    ) -> GuardedProgress {
        loop {
            if let Err(waiting) = self.review(batch, &chains.rollout, dispatcher, time.instant()) {
                return GuardedProgress::Waiting(waiting);
            }
            if let Some(routed) = self.ready.pop_front() {
                self.next = routed.records.end;
                return GuardedProgress::Routed(routed);
            }
            if let (Some(state), Some(_), None) = (&mut state, &self.trial, &self.own_writes) {
                self.own_writes = Some(state.set_aside(self.next));
            }
            let (pass, version) = match &mut self.trial {
                Some(trial) => (&mut trial.pass, &self.fallbacks[trial.fallback]),
                None => (&mut self.pass, &self.version),
            };
            let default_topic = dispatcher.settings.routing.topic_for(&batch.origin().topic);
            let limits = &dispatcher.settings.record_limits;
            let progress = pass.advance(
                chains.chain(version),
                batch,
                default_topic.as_deref(),
                limits,
                state.as_deref_mut(),
                time,
            );
            match (progress, &mut self.trial) {
                (Progress::OutOfTime, _) => return GuardedProgress::OutOfTime,
                (Progress::Outage(why), _) => return GuardedProgress::Outage(why),
                (Progress::Routed(routed), Some(trial)) => trial.results.push(routed),
                (Progress::Suspect(..), Some(_)) => {}
                (Progress::Done, Some(_)) => {
                    let version = self.version.number();
                    if let Err(waiting) = self.judge(batch, &chains.rollout, dispatcher, time.now()) {
                        return GuardedProgress::Waiting(waiting);
                    }
                    let is_rolled_back = self.version.number() != version;
                    if let (Some(state), Some(own), false) = (&mut state, self.own_writes.take(), is_rolled_back) {
                        state.set_aside(self.next);
                        state.put_back(own);
                    }
                }
                (Progress::Routed(routed), None) if self.fallbacks.is_empty() => self.ready.push_back(routed),
                (Progress::Routed(routed), None) => self.unjudged = Some((routed, time.instant())),
                (Progress::Suspect(suspects, failure), None) => {
                    self.suspect(suspects, failure, &chains.rollout, time.instant());
                }
                (Progress::Done, None) => return GuardedProgress::Done,
            }
        }
    }

    fn suspect(&mut self, suspects: Range<u32>, failure: Failure, rollout: &Rollout, now: Instant) {
        let Some(nearest) = self.fallbacks.len().checked_sub(1) else { return };
        let is_excused = self.excused.range(suspects.clone()).next().is_some();
        // Suspects that reach past the end of probation come again one by one.
        if !is_excused && !rollout.has_passed(self.version.number(), suspects.end - 1 - self.next) {
            self.begin_trial(nearest, Suspicion::Misbehaviour(suspects, failure), now);
        }
    }

    /// Lets unjudged results go ahead, unless some of their records have failed.
    fn review(
        &mut self,
        batch: &Batch,
        rollout: &Rollout,
        dispatcher: &mut Dispatcher,
        now: Instant,
    ) -> Result<(), Waiting> {
        let Some((routed, arrived)) = &self.unjudged else { return Ok(()) };
        let mut errors = BTreeMap::new();
        if dispatcher.settings.reload.counts_errors() && !rollout.has_passed(self.version.number(), 0) {
            let undeliverable = dispatcher.undeliverable(batch, routed, *arrived, now)?;
            for failed in routed.failures.iter().cloned().chain(undeliverable) {
                let is_gravest = errors.get(&failed.record).is_none_or(|known: &Failed| failed.policy < known.policy);
                if is_gravest && failed.failure.cause != Cause::Verdict && !self.excused.contains(&failed.record) {
                    errors.insert(failed.record, failed);
                }
            }
        }
        match self.unjudged.take() {
            Some((routed, _)) if errors.is_empty() => {
                rollout.count(self.version.number(), self.marks(&routed, &errors));
                self.ready.push_back(routed);
            }
            Some((routed, _)) => self.begin_trial(self.fallbacks.len() - 1, Suspicion::Errors(routed, errors), now),
            None => {}
        }
        Ok(())
    }

    fn marks(&self, routed: &Routed, errors: &BTreeMap<u32, Failed>) -> impl Iterator<Item = Mark> {
        routed.records.clone().map(move |record| match errors.get(&record) {
            _ if self.excused.contains(&record) => Mark::Excused,
            Some(failed) => Mark::Failed { stops_router: failed.policy == OnError::Stop },
            None => Mark::Passed,
        })
    }

    fn begin_trial(&mut self, fallback: usize, suspicion: Suspicion, now: Instant) {
        let pass = Pass::new(self.next..suspicion.end());
        self.trial = Some(Trial { fallback, pass, began: now, suspicion, results: Vec::new() });
    }

    fn judge(
        &mut self,
        batch: &Batch,
        rollout: &Rollout,
        dispatcher: &mut Dispatcher,
        now: Now,
    ) -> Result<(), Waiting> {
        let Some(trial) = &self.trial else { return Ok(()) };
        let mut failed_too = BTreeMap::new();
        for routed in &trial.results {
            let undeliverable = match trial.suspicion {
                Suspicion::Errors(..) => dispatcher.undeliverable(batch, routed, trial.began, now.instant)?,
                Suspicion::Misbehaviour(..) => Vec::new(),
            };
            let excuses = routed.failures.iter().chain(&undeliverable).filter(|old| trial.suspicion.is_excused_by(old));
            failed_too.extend(excuses.map(|old| (old.record, old.failure.cause)));
        }
        let Some(Trial { fallback, suspicion, results, .. }) = self.trial.take() else { return Ok(()) };

        // A fallback that is itself unproved may share the bug.
        let counts_errors = dispatcher.settings.reload.counts_errors();
        let is_bug = |cause: &Cause| *cause != Cause::Verdict && (counts_errors || !cause.is_deliberate());
        let shares_bug = match &suspicion {
            Suspicion::Misbehaviour(suspects, _) => failed_too.range(suspects.clone()).any(|(_, cause)| is_bug(cause)),
            Suspicion::Errors(_, errors) => errors.keys().all(|record| failed_too.get(record).is_some_and(is_bug)),
        };
        if fallback > 0 && shares_bug {
            self.begin_trial(fallback - 1, suspicion, now.instant);
            return Ok(());
        }
        let end = suspicion.end();
        let reason = match suspicion {
            Suspicion::Misbehaviour(suspects, _) if failed_too.range(suspects.clone()).next().is_some() => {
                self.excused.extend(failed_too.range(suspects).map(|(record, _)| record));
                return Ok(());
            }
            Suspicion::Misbehaviour(suspects, failure) => {
                let at = if suspects.len() > 1 { "in the batch that starts at" } else { "at" };
                format!("failed {at} {}: {failure}", batch.describe(suspects.start))
            }
            Suspicion::Errors(routed, errors) => {
                self.excused.extend(failed_too.keys());
                let refused = rollout.count(self.version.number(), self.marks(&routed, &errors));
                let Some(last) = refused.and_then(|index| errors.get(&(routed.records.start + index as u32))) else {
                    self.ready.push_back(routed);
                    return Ok(());
                };
                let what = match last.policy {
                    OnError::Stop => "would have stopped the router",
                    _ => "failed more of its records than `reload.max_error_rate` allows, the last",
                };
                format!("{what} at {}: {}", batch.describe(last.record), last.failure)
            }
        };
        rollout.roll_back(self.version.number(), self.fallbacks[fallback].number(), &reason, now.unix_ms);
        self.version = self.fallbacks[fallback].clone();
        self.fallbacks.truncate(fallback);
        self.ready = results.into();
        self.pass = Pass::new(end..batch.len());
        Ok(())
    }
}

//! One batch on its way through a chain, with the trial that protects it from a version on probation.
//!
//! When a new version misbehaves or fails records, the old one is given the same records. Those that it
//! fails too are at fault themselves. The others count against the new version, and if that is rolled
//! back, the old one's results are used.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use super::lineup::Lineup;
use super::passage::Failed;
use super::probation::Mark;
use super::{Dispatcher, Passage, Progress, Routed};
use crate::config::Job;
use crate::flow::{Cause, Failure, Held, OnError, Sender};

pub struct Work {
    pub held: Rc<Held>,
    /// Of the chain that the results come from.
    pub sender: Sender,
    /// The nearest is last.
    fallbacks: Vec<Sender>,
    passage: Passage,
    /// The first record that has not come out yet.
    next: u32,
    /// Results of a version on probation that are not judged yet, with when they came.
    unjudged: Option<(Routed, Instant)>,
    trial: Option<Trial>,
    /// Records that the fallback fails too.
    excused: BTreeSet<u32>,
    ready: VecDeque<Routed>,
}

struct Trial {
    /// An index into `fallbacks`.
    fallback: usize,
    passage: Passage,
    began: Instant,
    charge: Charge,
    results: Vec<Routed>,
}

enum Charge {
    /// A trap, a limit or an invalid verdict, on one of these records. One is enough for a rollback.
    Misbehaviour(Range<u32>, Failure),
    /// The new version's results, and the records among them that failed.
    Errors(Routed, BTreeMap<u32, Failed>),
}

pub enum Step {
    Routed(Routed),
    OutOfTime,
    Outage(String),
    /// A destination is being looked up. It holds the reason if that is an outage.
    Waiting(Option<String>),
    Done,
}

impl Charge {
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

impl Work {
    pub fn new(held: Rc<Held>, lineup: &Lineup) -> Self {
        let (sender, fallbacks) = lineup.senders();
        let passage = Passage::new(0..held.batch.len());
        Self {
            held,
            sender,
            fallbacks,
            passage,
            next: 0,
            unjudged: None,
            trial: None,
            excused: BTreeSet::new(),
            ready: VecDeque::new(),
        }
    }

    pub fn advance(&mut self, lineup: &mut Lineup, dispatcher: &mut Dispatcher, job: &Job, until: Instant) -> Step {
        loop {
            if let Err(why) = self.review(lineup, dispatcher, job) {
                return Step::Waiting(why);
            }
            if let Some(routed) = self.ready.pop_front() {
                self.next = routed.records.end;
                return Step::Routed(routed);
            }
            let (passage, sender) = match &mut self.trial {
                Some(trial) => (&mut trial.passage, &self.fallbacks[trial.fallback]),
                None => (&mut self.passage, &self.sender),
            };
            match (passage.advance(lineup.chain(sender), &self.held.batch, job, until), &mut self.trial) {
                (Progress::OutOfTime, _) => return Step::OutOfTime,
                (Progress::Outage(why), _) => return Step::Outage(why),
                (Progress::Routed(routed), Some(trial)) => trial.results.push(routed),
                (Progress::Suspect(..), Some(_)) => {}
                (Progress::Done, Some(_)) => {
                    if let Err(why) = self.judge(lineup, dispatcher, job) {
                        return Step::Waiting(why);
                    }
                }
                (Progress::Routed(routed), None) if self.fallbacks.is_empty() => self.ready.push_back(routed),
                (Progress::Routed(routed), None) => self.unjudged = Some((routed, Instant::now())),
                (Progress::Suspect(suspects, failure), None) => self.suspect(suspects, failure, lineup),
                (Progress::Done, None) => return Step::Done,
            }
        }
    }

    fn suspect(&mut self, suspects: Range<u32>, failure: Failure, lineup: &Lineup) {
        let Some(nearest) = self.fallbacks.len().checked_sub(1) else { return };
        let is_excused = self.excused.range(suspects.clone()).next().is_some();
        // Suspects that reach past the end of probation come again one by one.
        if !is_excused && !lineup.rollout.has_passed(self.sender.version(), suspects.end - 1 - self.next) {
            self.begin_trial(nearest, Charge::Misbehaviour(suspects, failure));
        }
    }

    /// Lets unjudged results go ahead, unless some of their records have failed.
    fn review(&mut self, lineup: &Lineup, dispatcher: &mut Dispatcher, job: &Job) -> Result<(), Option<String>> {
        let Some((routed, arrived)) = &self.unjudged else { return Ok(()) };
        let mut errors = BTreeMap::new();
        if job.reload.counts_errors() && !lineup.rollout.has_passed(self.sender.version(), 0) {
            let undeliverable = dispatcher.undeliverable(&self.held.batch, routed, *arrived)?;
            for failed in routed.failures.iter().cloned().chain(undeliverable) {
                let is_gravest = errors.get(&failed.record).is_none_or(|known: &Failed| failed.policy < known.policy);
                if is_gravest && failed.failure.cause != Cause::Verdict && !self.excused.contains(&failed.record) {
                    errors.insert(failed.record, failed);
                }
            }
        }
        match self.unjudged.take() {
            Some((routed, _)) if errors.is_empty() => {
                lineup.rollout.count(self.sender.version(), self.marks(&routed, &errors));
                self.ready.push_back(routed);
            }
            Some((routed, _)) => self.begin_trial(self.fallbacks.len() - 1, Charge::Errors(routed, errors)),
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

    fn begin_trial(&mut self, fallback: usize, charge: Charge) {
        let passage = Passage::new(self.next..charge.end());
        self.trial = Some(Trial { fallback, passage, began: Instant::now(), charge, results: Vec::new() });
    }

    fn judge(&mut self, lineup: &Lineup, dispatcher: &mut Dispatcher, job: &Job) -> Result<(), Option<String>> {
        let Some(trial) = &self.trial else { return Ok(()) };
        let mut failed_too = BTreeMap::new();
        for routed in &trial.results {
            let undeliverable = match trial.charge {
                Charge::Errors(..) => dispatcher.undeliverable(&self.held.batch, routed, trial.began)?,
                Charge::Misbehaviour(..) => Vec::new(),
            };
            let excuses = routed.failures.iter().chain(&undeliverable).filter(|old| trial.charge.is_excused_by(old));
            failed_too.extend(excuses.map(|old| (old.record, old.failure.cause)));
        }
        let Some(Trial { fallback, charge, results, .. }) = self.trial.take() else { return Ok(()) };

        // A fallback that is itself unproved may share the bug.
        let is_bug = |cause: &Cause| *cause != Cause::Verdict && (job.reload.counts_errors() || !cause.is_deliberate());
        let shares_bug = match &charge {
            Charge::Misbehaviour(suspects, _) => failed_too.range(suspects.clone()).any(|(_, cause)| is_bug(cause)),
            Charge::Errors(_, errors) => errors.keys().all(|record| failed_too.get(record).is_some_and(is_bug)),
        };
        if fallback > 0 && shares_bug {
            self.begin_trial(fallback - 1, charge);
            return Ok(());
        }
        let (batch, end) = (&self.held.batch, charge.end());
        let reason = match charge {
            Charge::Misbehaviour(suspects, _) if failed_too.range(suspects.clone()).next().is_some() => {
                self.excused.extend(failed_too.range(suspects).map(|(record, _)| record));
                return Ok(());
            }
            Charge::Misbehaviour(suspects, failure) => {
                let at = if suspects.len() > 1 { "in the batch that starts at" } else { "at" };
                format!("failed {at} {}: {failure}", batch.describe(suspects.start))
            }
            Charge::Errors(routed, errors) => {
                self.excused.extend(failed_too.keys());
                let refused = lineup.rollout.count(self.sender.version(), self.marks(&routed, &errors));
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
        lineup.rollout.roll_back(self.sender.version(), self.fallbacks[fallback].version(), &reason);
        self.sender = self.fallbacks[fallback].clone();
        self.fallbacks.truncate(fallback);
        self.ready = results.into();
        self.passage = Passage::new(end..self.held.batch.len());
        Ok(())
    }
}

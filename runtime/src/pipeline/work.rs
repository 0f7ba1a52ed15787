//! One batch on its way through a chain, with the trial that protects it from a version on probation.
//!
//! When a new version misbehaves, the old one is given the same records. If it passes them, its
//! results are used and the new version is rolled back. If it fails too, the records are at fault.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use super::lineup::Lineup;
use super::{Passage, Progress, Routed};
use crate::config::Job;
use crate::flow::{Failure, Held, Sender};

pub struct Work {
    pub held: Rc<Held>,
    /// Of the chain that the results come from.
    pub sender: Sender,
    /// The nearest is last.
    fallbacks: Vec<Sender>,
    passage: Passage,
    /// The first record that has not come out yet.
    next: u32,
    trial: Option<Trial>,
    /// Records that the fallback fails too.
    excused: BTreeSet<u32>,
    ready: VecDeque<Routed>,
}

struct Trial {
    /// An index into `fallbacks`.
    fallback: usize,
    passage: Passage,
    suspects: Range<u32>,
    failure: Failure,
    results: Vec<Routed>,
}

pub enum Step {
    Routed(Routed),
    OutOfTime,
    Outage(String),
    Done,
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
            trial: None,
            excused: BTreeSet::new(),
            ready: VecDeque::new(),
        }
    }

    pub fn advance(&mut self, lineup: &mut Lineup, job: &Job, until: Instant) -> Step {
        loop {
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
                (Progress::Done, Some(_)) => self.judge(lineup),
                (Progress::Routed(routed), None) => {
                    if !self.fallbacks.is_empty() {
                        lineup.rollout.count_routed(self.sender.version(), routed.records.len());
                    }
                    self.ready.push_back(routed);
                }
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
            self.begin_trial(nearest, suspects, failure);
        }
    }

    fn begin_trial(&mut self, fallback: usize, suspects: Range<u32>, failure: Failure) {
        let passage = Passage::new(self.next..suspects.end);
        self.trial = Some(Trial { fallback, passage, suspects, failure, results: Vec::new() });
    }

    fn judge(&mut self, lineup: &Lineup) {
        let Some(Trial { fallback, suspects, failure, results, .. }) = self.trial.take() else { return };
        let failed: Vec<_> = results
            .iter()
            .flat_map(|routed| &routed.failures)
            .filter(|failed| suspects.contains(&failed.record))
            .collect();
        // A fallback that is itself unproved may share the bug.
        if fallback > 0 && failed.iter().any(|failed| !failed.failure.cause.is_deliberate()) {
            return self.begin_trial(fallback - 1, suspects, failure);
        }
        if !failed.is_empty() {
            return self.excused.extend(failed.iter().map(|failed| failed.record));
        }
        let at = if suspects.len() > 1 { "in the batch that starts at" } else { "at" };
        let place = format!("{at} {}", self.held.batch.describe(suspects.start));
        lineup.rollout.roll_back(self.sender.version(), self.fallbacks[fallback].version(), &place, &failure);
        self.sender = self.fallbacks[fallback].clone();
        self.fallbacks.truncate(fallback);
        self.ready = results.into();
        self.passage = Passage::new(suspects.end..self.held.batch.len());
    }
}

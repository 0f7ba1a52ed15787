//! All that a worker holds of its records, and the loop that moves them from their partitions to the send queues.

use std::sync::Arc;

use crate::assignment::Assignment;
use crate::budget::Budget;
use crate::committer::Committer;
use crate::dispatcher::Dispatcher;
use crate::modules::Chains;
use crate::partition::Turn;
use crate::{Cluster, Metrics, Problem, Request, Rollout, Settings, TimeSlice};

pub struct DataPath {
    pub assignment: Assignment,
    pub budget: Budget,
    pub chains: Chains,
    pub dispatcher: Dispatcher,
    /// Something has happened that may let a waiting partition go on, or one waits for room.
    pub has_news: bool,
}

impl DataPath {
    pub fn new(worker: usize, settings: &Arc<Settings>, rollout: &Arc<Rollout>, metrics: &Arc<Metrics>) -> Self {
        Self {
            assignment: Assignment::new(settings.is_transactional()),
            budget: Budget::new(settings.memory),
            chains: Chains::new(rollout, worker),
            dispatcher: Dispatcher::new(settings, metrics),
            has_news: false,
        }
    }

    pub fn follow_rollout(&mut self) {
        self.chains.follow_rollout();
        for topic in self.chains.declared_topics.drain(..) {
            self.dispatcher.producer.metadata.expect(Cluster::Output, &topic);
        }
    }

    /// Whether it has many destinations for each source partition.
    pub fn is_scattered(&self) -> bool {
        self.dispatcher.producer.destination_count() > 32 * self.assignment.len()
    }

    pub fn may_route(&self, committer: &Committer) -> bool {
        // Without hooks, a batch would go straight to its send queue.
        let may_run_ahead = || committer.lets_hooks_run_ahead() && self.chains.blind_version().is_none();
        (committer.accepts_writes(&self.dispatcher.producer) || may_run_ahead()) && self.budget.has_room_to_route()
    }

    /// Goes on until nothing can move or the time is up. An `Err` is the decision to stop.
    pub fn route(&mut self, committer: &Committer, time: &mut TimeSlice) -> Result<(), Problem> {
        if committer.accepts_writes(&self.dispatcher.producer) && std::mem::take(&mut self.has_news) {
            for partition in self.assignment.iter_mut() {
                self.has_news |= partition.dispatch(&mut self.dispatcher, &mut self.chains, &self.budget, time)?;
            }
            self.assignment.unpark();
        }
        while self.may_route(committer) {
            let Some(partition) = self.assignment.current() else { break };
            let turn = partition.run_hooks(&mut self.chains, &mut self.dispatcher, &self.budget, time)?;
            if committer.lets_hooks_run_ahead() {
                self.has_news = true;
            } else if !partition.is_dispatch_waiting() {
                self.has_news |= partition.dispatch(&mut self.dispatcher, &mut self.chains, &self.budget, time)?;
            }
            match turn {
                Turn::Partly => {}
                Turn::Done => self.assignment.end_turn(),
                Turn::Parked => partition.is_parked = true,
                Turn::OutOfTime => break,
            }
            self.follow_rollout();
        }
        Ok(())
    }

    pub fn pause_stuck(&mut self, may_resume: bool, requests: &mut Vec<Request>) {
        self.assignment.pause_stuck(&self.dispatcher.producer.stalled_sources, may_resume, &mut self.budget, requests);
    }

    /// Forgets every partition and every copy.
    pub fn clear(&mut self) {
        self.assignment.clear();
        self.dispatcher.producer.reset();
    }
}

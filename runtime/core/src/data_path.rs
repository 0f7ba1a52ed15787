//! All that a worker holds of its records, and the loop that moves them from their partitions to the send queues.

use std::sync::Arc;
use std::time::Instant;

use crate::assignment::Assignment;
use crate::budget::Budget;
use crate::committer::Committer;
use crate::dispatcher::Dispatcher;
use crate::max_rate::Allowance;
use crate::modules::Chains;
use crate::partition::{Reading, Turn};
use crate::{Metrics, Prefetch, Problem, ReadRequest, Request, Rollout, Settings, TimeSlice};

pub struct DataPath {
    pub assignment: Assignment,
    pub budget: Budget,
    pub chains: Chains,
    pub dispatcher: Dispatcher,
    /// `Some` under `max_rate`.
    pub allowance: Option<Allowance>,
    /// Something has happened that may let a waiting partition go on, or one waits for room.
    pub has_news: bool,
    /// By an operator.
    pub is_paused: bool,
}

impl DataPath {
    pub fn new(worker: usize, settings: &Arc<Settings>, rollout: &Arc<Rollout>, metrics: &Arc<Metrics>) -> Self {
        Self {
            assignment: Assignment::new(settings),
            budget: Budget::new(settings.memory),
            chains: Chains::new(rollout, worker),
            dispatcher: Dispatcher::new(settings, metrics),
            allowance: settings.max_rate.as_ref().map(Allowance::new),
            has_news: false,
            is_paused: false,
        }
    }

    pub fn follow_rollout(&mut self) {
        self.chains.follow_rollout();
        for topic in self.chains.declared_topics.drain(..) {
            let (cluster, _) = self.dispatcher.settings.routing.output_of(&topic);
            self.dispatcher.producer.metadata.expect(cluster, &topic);
        }
    }

    /// When `max_rate` lets it go on, if it is waiting for that.
    pub fn next_turn(&self) -> Option<Instant> {
        self.allowance.as_ref()?.waits_until
    }

    /// Little, if what is fetched must then wait.
    pub fn fetch_bytes(&self) -> usize {
        let settings = &self.dispatcher.settings;
        let share = settings.delay.map(|_| settings.memory / 4 / self.assignment.len().max(1));
        let limits = share.into_iter().chain(settings.max_rate.as_ref().map(|rate| rate.fetch_bytes()));
        limits.fold(self.budget.fetch_bytes(), usize::min).max(1)
    }

    pub fn prefetch(&self) -> Prefetch {
        const MOST: usize = 2 << 20;
        const FOR_EACH_DESTINATION: usize = 48 << 10;
        let destinations = self.dispatcher.producer.destination_count() / self.assignment.len().max(1);
        let to_fill_batches = (destinations * FOR_EACH_DESTINATION).clamp(Prefetch::USUAL.bytes, MOST);
        // A broker that is ending a transaction answers a fetch late, and the worker must not run dry meanwhile.
        let bytes = if self.dispatcher.settings.is_transactional() { MOST } else { to_fill_batches };
        Prefetch { bytes, is_scattered: to_fill_batches > Prefetch::USUAL.bytes }
    }

    pub fn may_route(&self, committer: &Committer) -> bool {
        // Without hooks, a batch would go straight to its send queue.
        let may_run_ahead = || committer.lets_hooks_run_ahead() && self.chains.blind_version().is_none();
        let is_open = committer.accepts_writes(&self.dispatcher.producer) || may_run_ahead();
        is_open && !self.is_paused && self.budget.has_room_to_route() && self.next_turn().is_none()
    }

    /// Goes on until nothing can move or the time is up. An `Err` is the decision to stop.
    pub fn route(
        &mut self,
        committer: &Committer,
        time: &mut TimeSlice,
        requests: &mut Vec<Request>,
    ) -> Result<(), Problem> {
        if committer.accepts_writes(&self.dispatcher.producer) && std::mem::take(&mut self.has_news) {
            for partition in self.assignment.iter_mut() {
                self.has_news |= partition.dispatch(&mut self.dispatcher, &mut self.chains, &self.budget, time)?;
            }
            self.assignment.unpark();
        }
        while self.may_route(committer) {
            let Some(partition) = self.assignment.current() else { break };
            let allowance = self.allowance.as_mut();
            let turn = partition.run_hooks(&mut self.chains, &mut self.dispatcher, &self.budget, allowance, time)?;
            if committer.lets_hooks_run_ahead() {
                self.has_news = true;
            } else if !partition.is_dispatch_waiting() {
                self.has_news |= partition.dispatch(&mut self.dispatcher, &mut self.chains, &self.budget, time)?;
            }
            match turn {
                Turn::Partly => {}
                Turn::Done => self.assignment.end_turn(),
                Turn::Parked => partition.is_parked = true,
                Turn::Delayed => {
                    partition.is_parked = true;
                    if partition.reading == Reading::Open {
                        partition.reading = Reading::CatchingUp;
                        requests.push(Request::Read(ReadRequest::Pause(partition.name.clone())));
                    }
                }
                Turn::OutOfTime => break,
            }
            self.follow_rollout();
        }
        Ok(())
    }

    pub fn release_letters(&mut self, now: Instant) {
        self.dispatcher.held_letters.release(&mut self.dispatcher.producer, &mut self.assignment, now);
    }

    pub fn pause_stuck(&mut self, may_resume: bool, requests: &mut Vec<Request>) {
        self.assignment.pause_stuck(&self.dispatcher.producer.stalled_sources, may_resume, &mut self.budget, requests);
    }

    /// Forgets every partition, and every copy but those that a producer without transactions has in flight.
    pub fn clear(&mut self) {
        self.assignment.clear();
        match self.dispatcher.settings.is_transactional() {
            true => self.dispatcher.producer.reset(),
            false => self.dispatcher.producer.drop_unwanted(&mut self.assignment),
        }
    }
}

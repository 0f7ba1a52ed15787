//! How a partition gets its state. It is paused until then, and the worker routes its others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::Worker;
use crate::partition::{Partition, Reading};
use crate::state::StateSlot;
use crate::{Metrics, ReadRequest, Recovery, Request, Restoration, StateSettings, TopicPartition};

/// How many pages of expired entries a partition may drop at each tick, if its records have left any.
const SWEPT_PER_TICK: usize = 16;

#[derive(Default)]
pub(super) struct Restores {
    unasked: Vec<Restoration>,
    /// The partitions whose state was ahead of the group, with both offsets.
    ahead: BTreeMap<TopicPartition, (Option<i64>, i64)>,
}

impl Restores {
    pub fn open(&mut self, partition: &mut Partition, settings: &Arc<StateSettings>, metrics: &Arc<Metrics>) {
        let restoration;
        (partition.state, restoration) = StateSlot::open(partition.id, &partition.name, settings, metrics);
        if let Some(restoration) = restoration {
            partition.reading = Reading::Paused;
            self.unasked.push(restoration);
        }
    }

    pub fn ask(&mut self, requests: &mut Vec<Request>) {
        self.unasked.retain(Restoration::is_wanted);
        if !self.unasked.is_empty() {
            requests.extend(self.unasked.iter().map(|it| Request::Read(ReadRequest::Pause(it.source.clone()))));
            requests.push(Request::Restore(std::mem::take(&mut self.unasked)));
        }
    }
}

impl Worker {
    pub(super) fn handle_restored(&mut self, restoration: Restoration, now: Instant) {
        let Some(partition) = self.path.assignment.get_mut(restoration.id).filter(|_| restoration.is_wanted()) else {
            return;
        };
        let (start, stored) = (partition.ledger.resume_at().map(|at| at.offset()), restoration.offset());
        let is_ahead = stored > start.unwrap_or(0);
        if is_ahead && self.restores.ahead.insert(partition.name.clone(), (start, stored)) != Some((start, stored)) {
            // The last owner's transaction may have committed since the offset was fetched.
            return self.committer.abort(Recovery::Rewind);
        }
        self.restores.ahead.remove(&partition.name);
        let mut state = restoration.state;
        state.end_restoring();
        // Where the partition begins is otherwise known only from its first record.
        let fits = start.map_or(Ok(()), |start| state.require_unseen(&partition.name, start));
        match fits.and_then(|()| state.check_limit()) {
            Ok(()) => (partition.state, self.next_tick) = (StateSlot::Ready(state), now),
            Err(problem) => self.halt(problem, now),
        }
    }

    pub(super) fn sweep_state(&mut self) {
        for partition in self.path.assignment.iter_mut() {
            if let Some(state) = partition.state.get_mut().filter(|_| self.path.budget.has_room_to_fetch()) {
                state.sweep(SWEPT_PER_TICK);
                partition.charge_journal();
            }
        }
    }

    /// How many partitions wait for their state.
    pub fn restoring(&self) -> usize {
        self.path.assignment.iter().filter(|partition| partition.state.is_restoring()).count()
    }
}

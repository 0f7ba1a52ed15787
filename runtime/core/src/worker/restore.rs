//! How a partition gets its state. It is paused until then, and the worker routes its others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::Worker;
use crate::partition::{Partition, Reading};
use crate::state::StateSlot;
use crate::{Metrics, Problem, ReadRequest, Recovery, Request, Restoration, StateSettings, TopicPartition};

/// How many pages of expired entries a partition may drop at each tick, if its records have left any.
const SWEPT_PER_TICK: usize = 16;

#[derive(Default)]
pub(super) struct Restores {
    unasked: Vec<Restoration>,
    /// The partitions whose state was ahead of the group, with both offsets.
    ahead: BTreeMap<TopicPartition, (i64, i64)>,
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
        let (start, stored) = (partition.ledger.resume_at().map_or(0, |at| at.offset()), restoration.offset());
        if stored <= start {
            self.restores.ahead.remove(&partition.name);
            (partition.state, self.next_tick) = (StateSlot::Ready(restoration.state), now);
        } else if self.restores.ahead.insert(partition.name.clone(), (start, stored)) != Some((start, stored)) {
            // The last owner's transaction may have committed since the offset was fetched.
            self.committer.abort(Recovery::Rewind);
        } else {
            let Restoration { source, log, .. } = restoration;
            let message = format!(
                "the group would read {source} from offset {start}, but its state already has the records before {stored}"
            );
            let help = format!(
                "to route those records again, delete the topic `{}`, which empties the state; else move the group's offset to {stored}",
                log.topic
            );
            self.halt(Problem::failed(message).help(help), now);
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

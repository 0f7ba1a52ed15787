//! The partitions that a worker holds, and whose turn it is at the hooks.
//!
//! Batches take their turns in the order in which they were fetched. A partition that must wait loses its turns,
//! and holds up no other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use crate::budget::Budget;
use crate::ledger::ResumeAt;
use crate::partition::{Partition, PartitionId, Reading};
use crate::write::Write;
use crate::{AssignedPartition, Fetched, Position, ReadRequest, Request, Settings, Topic, TopicPartition};

pub struct Assignment {
    partitions: BTreeMap<PartitionId, Partition>,
    ids: BTreeMap<TopicPartition, PartitionId>,
    issued: u64,
    turns: VecDeque<PartitionId>,
    is_transactional: bool,
    may_rewind: bool,
    delay: Option<Duration>,
}

impl Assignment {
    pub fn new(settings: &Settings) -> Self {
        let (is_transactional, delay) = (settings.is_transactional(), settings.delay);
        let (partitions, ids) = (BTreeMap::new(), BTreeMap::new());
        let may_rewind = settings.commits_in_transactions();
        Self { partitions, ids, issued: 0, turns: VecDeque::new(), is_transactional, may_rewind, delay }
    }

    pub fn assign(&mut self, assigned: AssignedPartition, budget: &Budget) -> &mut Partition {
        self.remove(&assigned.partition);
        self.issued += 1;
        let id = PartitionId(self.issued);
        self.ids.insert(assigned.partition.clone(), id);
        self.partitions.entry(id).or_insert(Partition::new(id, assigned, budget.open_accounts(), self.delay))
    }

    /// Whatever is still outstanding for it can no longer settle.
    pub fn remove(&mut self, name: &TopicPartition) {
        if let Some(id) = self.ids.remove(name) {
            self.partitions.remove(&id);
        }
    }

    pub fn clear(&mut self) {
        self.partitions.clear();
        self.ids.clear();
    }

    pub fn named_mut(&mut self, name: &TopicPartition) -> Option<&mut Partition> {
        self.partitions.get_mut(self.ids.get(name)?)
    }

    pub fn named(&self, name: &TopicPartition) -> Option<&Partition> {
        self.partitions.get(self.ids.get(name)?)
    }

    pub fn get_mut(&mut self, id: PartitionId) -> Option<&mut Partition> {
        self.partitions.get_mut(&id)
    }

    pub fn len(&self) -> usize {
        self.partitions.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.partitions.values_mut()
    }

    pub fn push(&mut self, name: &TopicPartition, fetched: Fetched, unix_ms: i64) {
        let Some(&id) = self.ids.get(name) else { return };
        if let Some(partition) = self.partitions.get_mut(&id) {
            let before = partition.fetched_count();
            partition.push(fetched, unix_ms);
            self.turns.extend(std::iter::repeat_n(id, partition.fetched_count() - before));
        }
    }

    /// The partition whose turn it is.
    pub fn current(&mut self) -> Option<&mut Partition> {
        while let Some(id) = self.turns.front() {
            if self.partitions.get(id).is_some_and(|partition| !partition.is_parked && partition.fetched_count() > 0) {
                return self.partitions.get_mut(id);
            }
            self.turns.pop_front();
        }
        None
    }

    pub fn end_turn(&mut self) {
        self.turns.pop_front();
    }

    /// Lets every parked partition try again, after those that are waiting for their turns.
    pub fn unpark(&mut self) {
        for (&id, partition) in &mut self.partitions {
            if std::mem::take(&mut partition.is_parked) {
                self.turns.extend(std::iter::repeat_n(id, partition.fetched_count()));
            }
        }
    }

    pub fn settle(&mut self, write: Write) {
        if let Some(partition) = self.partitions.get_mut(&write.partition()) {
            partition.ledger.settle(write.pending);
        }
    }

    pub fn is_wanted(&self, write: &Write) -> bool {
        self.wanted_copies(write) == write.len()
    }

    /// How many of a write's first copies may still be written.
    fn wanted_copies(&self, write: &Write) -> usize {
        match self.partitions.get(&write.partition()).map(|partition| partition.given_up_from) {
            None => 0,
            Some(None) => write.len(),
            // A record that stops the router has been inflated, so it is not among these.
            Some(Some(first)) if write.run.is_sealed() => {
                let is_earlier = write.run.source().sequence(write.first_record()) < first;
                if is_earlier { write.len() } else { 0 }
            }
            Some(Some(first)) => {
                write.run.drafts().partition_point(|draft| write.run.source().sequence(draft.record) < first)
            }
        }
    }

    /// Returns the wanted part of a write. The ledger learns that the rest must be read again.
    pub fn keep_wanted(&mut self, mut write: Write) -> Option<Write> {
        let wanted = match self.wanted_copies(&write) {
            all if all == write.len() => return Some(write),
            0 => None,
            some => Some(write.split_front(some)),
        };
        if let Some(partition) = self.partitions.get_mut(&write.partition()) {
            partition.ledger.stop_at(write.run.batch().offset(write.first_record()));
            partition.ledger.settle(write.pending);
        }
        wanted
    }

    /// Whether the group has less of this partition than it could have.
    pub fn is_behind(&self, partition: &Partition) -> bool {
        partition.offset_to_commit(self.is_transactional).is_some_and(|offset| {
            // Only offsets let the group fence a transaction, so copies never commit without theirs.
            Some(offset.offset()) != partition.committed || (self.is_transactional && partition.ledger.has_pending())
        })
    }

    /// What the next commit should store.
    pub fn offsets_to_commit(&self) -> Vec<(PartitionId, ResumeAt)> {
        let has_state = |partition: &Partition| partition.state_to_commit(self.is_transactional) > 0;
        let due = self.partitions.iter().filter(|(_, it)| it.needs_renewal || self.is_behind(it) || has_state(it));
        due.filter_map(|(&id, partition)| Some((id, partition.offset_to_commit(self.is_transactional)?))).collect()
    }

    /// About how much memory a commit would free of the state's journals.
    pub fn state_to_commit(&self) -> usize {
        self.iter().map(|partition| partition.state_to_commit(self.is_transactional)).sum()
    }

    pub fn disown(&mut self, topic: &Topic) {
        for partition in self.partitions.values_mut() {
            partition.is_disowned |= partition.name.topic == *topic;
        }
    }

    /// The offsets that have moved for good since the last call. A transaction may yet be read again.
    pub fn take_progress(&mut self) -> Vec<Position> {
        let mut moved = Vec::new();
        for partition in self.partitions.values_mut() {
            let done = match self.may_rewind {
                true => partition.committed,
                false => partition.offset_to_commit(false).map(ResumeAt::offset),
            };
            if let Some(offset) = done
                && partition.reported.replace(offset) != done
            {
                moved.push(partition.name.at(offset));
            }
        }
        moved
    }

    /// Pauses the partitions that are stuck, once they hold too much, and may resume those that move again.
    /// `stalled` have copies for a destination that does not take them.
    pub fn pause_stuck(
        &mut self,
        stalled: &BTreeSet<PartitionId>,
        may_resume: bool,
        budget: &mut Budget,
        requests: &mut Vec<Request>,
    ) {
        let is_stuck = |id: &PartitionId, partition: &Partition| partition.is_waiting() || stalled.contains(id);
        let moving = self.partitions.iter().filter(|(id, partition)| !is_stuck(id, partition) && !partition.is_delayed);
        budget.note_moving(moving.map(|(_, partition)| &partition.accounts));
        for (id, partition) in &mut self.partitions {
            match (partition.reading, is_stuck(id, partition)) {
                (Reading::Open, true) if budget.must_pause_stuck_partitions() => {
                    partition.reading = Reading::Paused;
                    requests.push(Request::Read(ReadRequest::Pause(partition.name.clone())));
                }
                (Reading::CatchingUp, true) => partition.reading = Reading::Paused,
                (Reading::Paused | Reading::CatchingUp, false) if may_resume && partition.fetched_count() == 0 => {
                    partition.reading = Reading::Open;
                    requests.push(Request::Read(ReadRequest::Resume(partition.name.clone())));
                }
                (Reading::Paused, false) => partition.reading = Reading::CatchingUp,
                _ => {}
            }
        }
    }
}

//! Brings a partition's state back from its topic. A port does that away from the worker, which routes its others.

use std::sync::{Arc, Weak};

use super::format::Stored;
use super::{PartitionState, StateSettings, state_topic};
use crate::partition::PartitionId;
use crate::{Batch, Metrics, Problem, TopicPartition};

/// What a partition has of its state.
#[derive(Default)]
pub(crate) enum StateSlot {
    /// The job has none, or nothing of the partition will be routed.
    #[default]
    None,
    /// The restoration is wanted for as long as this is kept.
    Restoring {
        _interest: Arc<()>,
    },
    Ready(Box<PartitionState>),
}

impl StateSlot {
    /// That of a partition which has just been assigned, with the restoration that it must wait for, if any.
    pub fn open(
        id: PartitionId,
        source: &TopicPartition,
        settings: &Arc<StateSettings>,
        metrics: &Arc<Metrics>,
    ) -> (Self, Option<Restoration>) {
        let mut state = Box::new(PartitionState::new(settings, metrics));
        let Some(group) = &settings.group else { return (Self::Ready(state), None) };
        state.is_restoring = true;
        let (interest, log) = (Arc::new(()), TopicPartition { topic: state_topic(group, &source.topic), ..*source });
        let restoration = Restoration { id, source: source.clone(), log, state, interest: Arc::downgrade(&interest) };
        (Self::Restoring { _interest: interest }, Some(restoration))
    }

    pub fn is_restoring(&self) -> bool {
        matches!(self, Self::Restoring { .. })
    }

    pub fn get(&self) -> Option<&PartitionState> {
        if let Self::Ready(state) = self { Some(state) } else { None }
    }

    pub fn get_mut(&mut self) -> Option<&mut PartitionState> {
        if let Self::Ready(state) = self { Some(state) } else { None }
    }
}

pub struct Restoration {
    pub(crate) id: PartitionId,
    pub source: TopicPartition,
    /// The partition of the state topic.
    pub log: TopicPartition,
    pub(crate) state: Box<PartitionState>,
    interest: Weak<()>,
}

impl Restoration {
    /// False once the worker no longer has the partition.
    pub fn is_wanted(&self) -> bool {
        self.interest.strong_count() > 0
    }

    /// Takes the next committed records of `log`.
    pub fn apply(&mut self, batch: &Batch) -> Result<(), Problem> {
        for index in 0..batch.len() {
            self.state.restore(Stored::read(batch, index)?);
        }
        self.state.check_restored_size()
    }

    /// The state holds the writes of every record before this.
    pub(crate) fn offset(&self) -> i64 {
        self.state.restored_offset()
    }
}

//! Sorts the copies of one source batch into a run for each destination.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::write::{Purpose, Run, SourceBatch};
use crate::{Destination, Draft, IndexSet, Routing, Topic};

/// A topic's index in `Placed::topics` and a partition, or `None` for the stream.
type Slot = Option<(u32, i32)>;

/// Copies that have their places, and are not yet in their send queues.
#[derive(Default)]
pub struct Placed {
    topics: IndexSet<Topic>,
    drafts: Vec<(Slot, Draft)>,
    /// Counted only for `least_backup`.
    bytes: BTreeMap<(u32, i32), usize>,
}

impl Placed {
    pub fn push_for_stream(&mut self, draft: Draft) {
        self.drafts.push((None, draft));
    }

    pub fn push(&mut self, topic: &Topic, partition: i32, draft: Draft, bytes: Option<usize>) {
        // Not `insert` first, whose clone of the name would have all workers count on one shared word.
        let index = self.topics.get_index_of(topic).unwrap_or_else(|| self.topics.insert_full(topic.clone()).0);
        let slot = (index as u32, partition);
        self.drafts.push((Some(slot), draft));
        if let Some(bytes) = bytes {
            *self.bytes.entry(slot).or_default() += bytes;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.drafts.is_empty()
    }

    pub fn includes(&self, destination: &Destination) -> bool {
        destination.topic().is_none_or(|(_, topic)| self.topics.contains(topic))
    }

    pub fn bytes(&self, topic: &Topic, partition: i32) -> usize {
        let index = self.topics.get_index_of(topic);
        index.and_then(|index| self.bytes.get(&(index as u32, partition))).copied().unwrap_or(0)
    }

    /// The runs share one list, so that a hundred destinations take no more allocations than one.
    pub fn into_runs(
        mut self,
        source: &Rc<SourceBatch>,
        purpose: Purpose,
        routing: &Routing,
    ) -> impl Iterator<Item = (Destination, Run)> {
        self.drafts.sort_by_key(|(slot, _)| *slot);
        let lengths: Vec<_> = self.drafts.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.len())).collect();
        let drafts = self.drafts.drain(..).map(|(_, draft)| draft).collect();
        let mut rest = Run::to_split(source, drafts, purpose, lengths.len());
        lengths.into_iter().map(move |(slot, length)| {
            let destination = slot.map_or(Destination::Stream, |(index, partition)| {
                let topic = self.topics[index as usize].clone();
                Destination::Partition { cluster: routing.output_of(&topic).0, partition, topic }
            });
            (destination, rest.split_front(length))
        })
    }
}

//! Sorts the copies of one source batch into a run for each destination.

use std::rc::Rc;

use indexmap::Equivalent;

use crate::write::{Purpose, Run, SourceBatch};
use crate::{Destination, Draft, IndexMap, Routing, Topic};

/// A topic and a partition, or `None` for the stream.
type Slot = Option<(Topic, i32)>;

/// Finds a slot without a clone of its topic, which would have all workers count on one shared word.
#[derive(Hash)]
struct Sought<'a>(Option<(&'a Topic, i32)>);

impl Equivalent<Slot> for Sought<'_> {
    fn equivalent(&self, slot: &Slot) -> bool {
        self.0 == slot.as_ref().map(|(topic, partition)| (topic, *partition))
    }
}

#[derive(Default)]
struct Tally {
    copies: usize,
    /// Counted only for `least_backup`.
    bytes: usize,
}

/// Copies that have their places, and are not yet in their send queues. Its room serves one batch after another.
#[derive(Default)]
pub struct Placed {
    slots: IndexMap<Slot, Tally>,
    /// Each with its index in `slots`.
    drafts: Vec<(usize, Draft)>,
}

impl Placed {
    pub fn push_for_stream(&mut self, draft: Draft) {
        self.push_to(Sought(None), draft);
    }

    pub fn push(&mut self, topic: &Topic, partition: i32, draft: Draft, bytes: usize) {
        self.push_to(Sought(Some((topic, partition))), draft).bytes += bytes;
    }

    fn push_to(&mut self, sought: Sought<'_>, draft: Draft) -> &mut Tally {
        let index = self.slots.get_index_of(&sought).unwrap_or_else(|| {
            let slot = sought.0.map(|(topic, partition)| (topic.clone(), partition));
            self.slots.insert_full(slot, Tally::default()).0
        });
        self.drafts.push((index, draft));
        let tally = &mut self.slots[index];
        tally.copies += 1;
        tally
    }

    pub fn len(&self) -> usize {
        self.drafts.len()
    }

    pub fn destination_count(&self) -> usize {
        self.slots.len()
    }

    pub fn first_record(&self) -> Option<u32> {
        Some(self.drafts.first()?.1.record)
    }

    pub fn includes(&self, destination: &Destination) -> bool {
        match destination {
            Destination::Stream => true,
            Destination::Partition { topic, partition, .. } => self.tally(topic, *partition).is_some(),
        }
    }

    pub fn bytes(&self, topic: &Topic, partition: i32) -> usize {
        self.tally(topic, partition).map_or(0, |tally| tally.bytes)
    }

    fn tally(&self, topic: &Topic, partition: i32) -> Option<&Tally> {
        self.slots.get(&Sought(Some((topic, partition))))
    }

    /// The runs share one list, so that a hundred destinations take no more allocations than one.
    pub fn take_runs(
        &mut self,
        source: &Rc<SourceBatch>,
        purpose: Purpose,
        routing: &Routing,
    ) -> impl Iterator<Item = (Destination, Run)> {
        let mut rest = Run::to_split(source, self.take_drafts_by_slot(), purpose, self.slots.len());
        self.slots.drain(..).map(move |(slot, tally)| {
            let destination = slot.map_or(Destination::Stream, |(topic, partition)| Destination::Partition {
                cluster: routing.output_of(&topic).0,
                partition,
                topic,
            });
            (destination, rest.split_front(tally.copies))
        })
    }

    /// A counting sort, which keeps each slot's copies in their order.
    fn take_drafts_by_slot(&mut self) -> Vec<Draft> {
        const KEPT_DRAFTS: usize = 4096;
        let (mut next, mut total) = (Vec::with_capacity(self.slots.len()), 0);
        for tally in self.slots.values() {
            next.push(total);
            total += tally.copies;
        }
        let mut sorted = vec![Draft { record: 0, changes: None }; total];
        for (slot, draft) in self.drafts.drain(..) {
            sorted[next[slot]] = draft;
            next[slot] += 1;
        }
        self.drafts.shrink_to(KEPT_DRAFTS);
        sorted
    }
}

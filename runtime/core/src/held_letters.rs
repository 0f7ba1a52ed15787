//! Holds a dead letter back until the other copies of its record are answered, so that it can say which were written.
//!
//! A record has one dead letter, however many of its copies fail. One that left at the first failure would have a
//! replay leave out a copy which a broker refused a moment later.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use crate::assignment::Assignment;
use crate::partition::PartitionId;
use crate::producer::Producer;
use crate::write::{Purpose, Run, SourceBatch, Write};
use crate::{Destination, Fingerprint, WrittenCopies};

pub struct Letter {
    pub destination: Destination,
    pub write: Write,
    /// The copies that are not known to have failed.
    pub written: WrittenCopies,
}

/// By partition, and by the sequence of their records.
#[derive(Default)]
pub struct HeldLetters(BTreeMap<PartitionId, BTreeMap<u64, Letter>>);

impl HeldLetters {
    /// Gives it back if it need not wait. Those of one partition keep their order.
    pub fn hold(&mut self, letter: Letter) -> Option<Letter> {
        let (partition, write) = (letter.write.partition(), &letter.write);
        if letter.written.0.is_empty() && !self.0.contains_key(&partition) {
            return Some(letter);
        }
        self.0.entry(partition).or_default().insert(write.run.source().sequence(write.first_record()), letter);
        None
    }

    pub fn note_failed(&mut self, source: &SourceBatch, record: u32, copy: impl FnOnce() -> Fingerprint) {
        if let Some(letter) = self.0.get_mut(&source.partition).and_then(|held| held.get_mut(&source.sequence(record)))
        {
            letter.written.remove(&copy());
        }
    }

    /// Queues those that have waited enough. It must come before a transaction is taken to be flushed.
    pub fn release(&mut self, producer: &mut Producer, assignment: &mut Assignment, now: Instant) {
        if self.0.is_empty() {
            return;
        }
        let mut first_unanswered = BTreeMap::new();
        for write in producer.unanswered().filter(|write| !write.run.is_dead_letter()) {
            let sequence = write.run.source().sequence(write.first_record());
            let first = first_unanswered.entry(write.partition()).or_insert(sequence);
            *first = sequence.min(*first);
        }
        self.0.retain(|partition, held| {
            let first_unanswered = first_unanswered.get(partition).copied().unwrap_or(u64::MAX);
            while let Some(first) = held.first_entry()
                && (*first.key() < first_unanswered || first.get().written.0.is_empty())
            {
                let mut letter = first.remove();
                if let Some(write) = assignment.keep_wanted(letter.write) {
                    letter.write = write;
                    letter.queue(producer, now);
                }
            }
            !held.is_empty()
        });
    }
}

impl Letter {
    pub fn queue(mut self, producer: &mut Producer, now: Instant) {
        let (source, mut draft) = (Rc::clone(self.write.run.source()), self.write.run.drafts()[0].clone());
        if let Some(replayed) = source.batch.replayed.get(draft.record as usize) {
            self.written.0.extend_from_slice(&replayed.written.0);
        }
        if let Some(changes) = draft.changes.as_mut().filter(|_| !self.written.0.is_empty()) {
            Rc::make_mut(changes).note_written(&self.written);
            self.write = Write::new(Run::new(&source, vec![draft], Purpose::DeadLetter), self.write.pending, now);
        }
        producer.push(self.destination, self.write);
    }
}

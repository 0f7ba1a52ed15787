//! Empties one partition of a state topic by writing to it, since Kafka does not cut a compacted log short.

use std::collections::BTreeSet;

use super::clock::Clock;
use super::format::{Changelog, Checkpoint, Stored};
use crate::{Batch, Problem, TopicPartition};

#[derive(Default)]
pub struct StateEraser {
    /// Each module and key that has an entry.
    entries: BTreeSet<(String, Vec<u8>)>,
}

impl StateEraser {
    /// Takes the next committed records of the log.
    pub fn read(&mut self, batch: &Batch) -> Result<(), Problem> {
        for index in 0..batch.len() {
            match Stored::read(batch, index)? {
                Stored::Put(module, entry) => self.entries.insert((module.to_owned(), entry.key.to_vec())),
                Stored::Removal(module, key) => self.entries.remove(&(module.to_owned(), key.to_vec())),
                Stored::Checkpoint(_) => false,
            };
        }
        Ok(())
    }

    pub fn entries(&self) -> usize {
        self.entries.len()
    }

    /// The checkpoint is last, so that a router refuses to go back while any of the old state is left.
    pub fn into_batches(self, log: TopicPartition) -> Vec<Batch> {
        let mut changelog = Changelog::new(log);
        for (module, key) in self.entries {
            changelog.push(&Stored::Removal(&module, &key));
        }
        changelog.push(&Stored::Checkpoint(Checkpoint { offset: 0, clock: Clock::default() }));
        changelog.batches
    }
}

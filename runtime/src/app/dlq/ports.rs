//! The ports of a replay: the job's own, but each dead letter that is fetched becomes the record that it was.
//!
//! The worker still knows the partitions of the dead-letter topic, and so commits its place as it commits any offset.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use router_core::{
    Batch, Event, Fetched, Inflation, Origin, Position, Problem, ReadEvent, ReadRequest, Receipt, Request, Size,
    StoredLetter, Text, Topic, TopicPartition, WriteEvent, WriteRequest, is_omitted,
};
use router_kafka::{Found, RecordFinder};
use tracing::warn;

use super::{Filter, Letters};
use crate::driver::{JobPorts, Ports};

/// All of a fetch is inflated at once, and letters compress well.
const FETCH_BYTES: usize = 64 << 10;
/// A value is usually omitted because it is large.
const SOUGHT_AT_ONCE: usize = 64;

pub struct Replay {
    letters: Letters,
    filter: Filter,
    /// Those of the source topics.
    partition_counts: BTreeMap<Topic, u32>,
    inflation: Inflation,
    is_dry: bool,
    /// The records whose letters have no value, and that are gone from their source.
    pub lost: Mutex<BTreeSet<Position>>,
}

impl Replay {
    pub fn new(
        letters: Letters,
        filter: Filter,
        partition_counts: BTreeMap<Topic, u32>,
        limit: Size,
        is_dry: bool,
    ) -> Self {
        let inflation = Inflation { limit, part_bytes: 512 << 10 };
        Self { letters, filter, partition_counts, inflation, is_dry, lost: Mutex::default() }
    }

    fn takes(&self, partition: &TopicPartition, letter: &StoredLetter<'_>) -> bool {
        self.letters.is_own(letter)
            && self.filter.covers(&Filter::of(letter))
            && !self.letters.is_replayed(partition, letter)
    }

    /// `None` if the letter's value is omitted, and cannot be had.
    fn value<'a>(&self, letter: &StoredLetter<'a>, found: &'a Found) -> Option<Option<&'a [u8]>> {
        let why = match found.get(&letter.source).filter(|_| is_omitted(&letter.record)) {
            None => return Some(letter.record.value()),
            Some(Ok(batch)) if letter.stands_for(&batch.record(0)) => return Some(batch.record(0).value()),
            Some(Ok(_)) => &format!("{} is now another record", letter.source),
            Some(Err(problem)) => &problem.message,
        };
        if self.lost.lock().insert(letter.source.clone()) {
            warn!("a dead letter whose value was omitted is not replayed: {}", Text(why));
        }
        None
    }
}

pub struct ReplayPorts {
    ports: JobPorts,
    replay: Arc<Replay>,
    finder: Option<RecordFinder>,
    /// The answers of a dry run.
    receipts: Vec<Event>,
    /// Nothing after letters that could not be restored may be routed, or their offsets would be committed.
    has_failed: bool,
}

impl ReplayPorts {
    pub fn new(ports: JobPorts, replay: Arc<Replay>) -> Self {
        Self { ports, replay, finder: None, receipts: Vec::new(), has_failed: false }
    }

    fn restore(&mut self, partition: &TopicPartition, fetched: Fetched) -> Result<Vec<Fetched>, Problem> {
        let mut restored = Vec::new();
        match fetched {
            Fetched::Reached(_) | Fetched::Restarted(_) => restored.push(fetched),
            Fetched::Records(batch) => self.restore_batch(partition, &batch, &mut restored)?,
            Fetched::Encoded(batches) => {
                for mut batch in batches {
                    while !batch.is_finished() {
                        self.restore_batch(partition, &batch.next_part(self.replay.inflation)?, &mut restored)?;
                    }
                }
            }
        }
        Ok(restored)
    }

    fn restore_batch(
        &mut self,
        partition: &TopicPartition,
        batch: &Batch,
        restored: &mut Vec<Fetched>,
    ) -> Result<(), Problem> {
        let replay = Arc::clone(&self.replay);
        let letters = (0..batch.len()).filter_map(|index| StoredLetter::read(batch.record(index)));
        let letters: Vec<_> = letters.filter(|letter| replay.takes(partition, letter)).collect();
        for letters in letters.chunks(SOUGHT_AT_ONCE) {
            let found =
                self.find(letters.iter().filter(|it| is_omitted(&it.record)).map(|it| it.source.clone()).collect())?;
            for (letter, value) in letters.iter().filter_map(|letter| Some((letter, replay.value(letter, &found)?))) {
                let Position { topic, partition, .. } = &letter.source;
                let partition_count = replay.partition_counts.get(topic).copied();
                let origin = Origin { topic: topic.clone(), partition: Some(*partition), partition_count };
                if !matches!(restored.last(), Some(Fetched::Records(last)) if *last.origin() == origin && !last.is_full())
                {
                    restored.push(Fetched::Records(Batch::new(origin)));
                }
                if let Some(Fetched::Records(last)) = restored.last_mut() {
                    letter.replay_into(last, value);
                }
            }
        }
        restored.extend(batch.len().checked_sub(1).map(|last| Fetched::Reached(batch.offset(last).saturating_add(1))));
        Ok(())
    }

    /// It waits for the source's brokers, which a command may.
    fn find(&mut self, wanted: BTreeSet<Position>) -> Result<Found, Problem> {
        let Some(source) = self.replay.letters.source.as_ref().filter(|_| !wanted.is_empty()) else {
            return Ok(Found::new());
        };
        let finder = self.finder.take().map_or_else(|| RecordFinder::connect(&source.connection), Ok)?;
        self.finder.insert(finder).find(&wanted)
    }
}

impl Ports for ReplayPorts {
    fn request(&mut self, requests: impl Iterator<Item = Request>) {
        self.ports.request(requests.filter_map(|request| match request {
            Request::Read(ReadRequest::Fetch { max_bytes, is_scattered }) => {
                Some(Request::Read(ReadRequest::Fetch { max_bytes: max_bytes.min(FETCH_BYTES), is_scattered }))
            }
            Request::Write(WriteRequest::Produce { destination, runs }) if self.replay.is_dry => {
                let receipts =
                    vec![Receipt { count: runs.iter().map(|run| run.drafts().len()).sum(), ..Receipt::default() }];
                self.receipts.push(Event::Write(WriteEvent::Produced { destination, receipts, error: None }));
                None
            }
            other => Some(other),
        }));
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        events.append(&mut self.receipts);
        self.ports.poll(events);
        let mut failure = None;
        for event in events.iter_mut() {
            let Event::Read(ReadEvent::Fetched(all)) = event else { continue };
            for (partition, fetched) in std::mem::take(all) {
                match (!self.has_failed).then(|| self.restore(&partition, fetched)) {
                    Some(Ok(restored)) => all.extend(restored.into_iter().map(|it| (partition.clone(), it))),
                    Some(Err(problem)) => (self.has_failed, failure) = (true, Some(problem)),
                    None => {}
                }
            }
        }
        if let Some(problem) = failure {
            events.extend([Event::Read(ReadEvent::Failed(problem)), Event::Stop]);
        }
    }

    fn wait(&mut self, until: Instant) {
        self.ports.wait(until);
    }

    fn close(self, deadline: Instant) {
        self.ports.close(deadline);
    }
}

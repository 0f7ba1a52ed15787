//! The ports of a replay: the job's own, but each dead letter that is fetched becomes the record that it was.
//!
//! The worker still knows the partitions of the dead-letter topic, and so commits its place as it commits any offset.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use router_core::{
    Batch, Event, Fetched, GroupEvent, GroupRequest, Inflation, Origin, Position, Problem, ReadEvent, ReadRequest,
    Receipt, Request, Size, StoredLetter, Text, Topic, TopicPartition, WriteEvent, WriteRequest, is_omitted,
};
use router_kafka::{Found, RecordFinder};
use tracing::warn;

use super::{Filter, Letters};
use crate::driver::{JobPorts, Ports};

/// How much is restored for one fetch. A small letter can stand for a large value.
const RESTORED_BYTES: usize = 1 << 20;

pub struct Replay {
    pub(super) letters: Letters,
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
    /// What is fetched and not restored yet.
    backlog: VecDeque<(TopicPartition, Fetched)>,
    /// The worker waits for an answer that the backlog must give.
    owes_fetch: bool,
    /// The input has ended behind the backlog.
    owes_end: bool,
}

impl ReplayPorts {
    pub fn new(ports: JobPorts, replay: Arc<Replay>) -> Self {
        let (receipts, backlog) = Default::default();
        Self { ports, replay, finder: None, receipts, has_failed: false, backlog, owes_fetch: false, owes_end: false }
    }

    /// Takes about `RESTORED_BYTES` from the backlog.
    fn restore_some(&mut self, all: &mut Vec<(TopicPartition, Fetched)>) -> Result<(), Problem> {
        let mut bytes = 0;
        while bytes < RESTORED_BYTES
            && let Some((partition, fetched)) = self.backlog.pop_front()
        {
            match fetched {
                Fetched::Reached(_) | Fetched::Restarted(_) => all.push((partition, fetched)),
                Fetched::Encoded(mut batches) => {
                    let Some(first) = batches.iter_mut().find(|batch| !batch.is_finished()) else { continue };
                    let part = Fetched::Records(first.next_part(self.replay.inflation)?);
                    self.backlog.push_front((partition.clone(), Fetched::Encoded(batches)));
                    self.backlog.push_front((partition, part));
                }
                Fetched::Records(batch) => {
                    let fits = |index: &u32| {
                        let before = bytes;
                        bytes = bytes.saturating_add(restored_size(&batch, *index));
                        before < RESTORED_BYTES
                    };
                    let count = (0..batch.len()).take_while(fits).count() as u32;
                    if count < batch.len() {
                        self.backlog
                            .push_front((partition.clone(), Fetched::Records(batch.copy_of(count..batch.len()))));
                    }
                    let restored = self.restore(&partition, &batch, count)?;
                    all.extend(restored.into_iter().map(|it| (partition.clone(), it)));
                }
            }
        }
        Ok(())
    }

    /// The first `count` letters.
    fn restore(&mut self, partition: &TopicPartition, batch: &Batch, count: u32) -> Result<Vec<Fetched>, Problem> {
        let (replay, mut restored) = (Arc::clone(&self.replay), Vec::new());
        let letters = (0..count).filter_map(|index| StoredLetter::read(batch.record(index)));
        let letters: Vec<_> = letters.filter(|letter| replay.takes(partition, letter)).collect();
        let found =
            self.find(letters.iter().filter(|it| is_omitted(&it.record)).map(|it| it.source.clone()).collect())?;
        for (letter, value) in letters.iter().filter_map(|letter| Some((letter, replay.value(letter, &found)?))) {
            let Position { topic, partition, .. } = &letter.source;
            let partition_count = replay.partition_counts.get(topic).copied();
            let origin = Origin { topic: topic.clone(), partition: Some(*partition), partition_count };
            if !matches!(restored.last(), Some(Fetched::Records(last)) if *last.origin() == origin && !last.is_full()) {
                restored.push(Fetched::Records(Batch::new(origin)));
            }
            if let Some(Fetched::Records(last)) = restored.last_mut() {
                letter.replay_into(last, value);
            }
        }
        restored.extend(count.checked_sub(1).map(|last| Fetched::Reached(batch.offset(last).saturating_add(1))));
        Ok(restored)
    }

    /// Returns the event if the worker is to hear it now.
    fn hear(&mut self, event: Event) -> Result<Option<Event>, Problem> {
        match event {
            Event::Read(ReadEvent::Fetched(fetched)) => {
                self.backlog.extend(fetched.into_iter().filter(|_| !self.has_failed));
                self.owes_fetch = true;
                return Ok(None);
            }
            Event::Read(ReadEvent::Ended) => {
                self.owes_end = true;
                return Ok(None);
            }
            Event::Group(GroupEvent::Assigned(ref new)) if !new.is_empty() && !self.replay.is_dry => {
                self.replay.letters.require_own_place()?;
            }
            Event::Group(GroupEvent::Revoked(ref gone) | GroupEvent::Lost(ref gone)) => {
                self.backlog.retain(|(partition, _)| !gone.contains(partition));
            }
            _ => {}
        }
        Ok(Some(event))
    }

    fn fail(&mut self, problem: Problem, events: &mut Vec<Event>) {
        self.has_failed = true;
        self.backlog.clear();
        events.extend([Event::Read(ReadEvent::Failed(problem)), Event::Stop]);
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

fn restored_size(letters: &Batch, index: u32) -> usize {
    let omitted = StoredLetter::read(letters.record(index)).and_then(|letter| letter.fact("omitted")?.parse().ok());
    letters.size(index..index + 1).saturating_add(omitted.unwrap_or(0))
}

impl Ports for ReplayPorts {
    fn request(&mut self, requests: impl Iterator<Item = Request>) {
        self.ports.request(requests.filter_map(|request| match request {
            Request::Read(ReadRequest::Fetch { .. }) if !self.backlog.is_empty() => {
                self.owes_fetch = true;
                None
            }
            Request::Group(GroupRequest::Rewind) => {
                self.backlog.clear();
                self.owes_end = false;
                Some(request)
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
        let mut heard = Vec::new();
        self.ports.poll(&mut heard);
        for event in heard {
            match self.hear(event) {
                Ok(event) => events.extend(event),
                Err(problem) => self.fail(problem, events),
            }
        }
        if std::mem::take(&mut self.owes_fetch) {
            let mut restored = Vec::new();
            let result = self.restore_some(&mut restored);
            events.push(Event::Read(ReadEvent::Fetched(restored)));
            result.unwrap_or_else(|problem| self.fail(problem, events));
        }
        if self.backlog.is_empty() && std::mem::take(&mut self.owes_end) {
            events.push(Event::Read(ReadEvent::Ended));
        }
    }

    fn wait(&mut self, until: Instant) {
        self.ports.wait(until);
    }

    fn close(self, deadline: Instant) {
        self.ports.close(deadline);
    }
}

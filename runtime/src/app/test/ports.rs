//! A worker's ports in memory. They acknowledge and commit as Kafka would, so every hook runs.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use router_config::{Case, CaseRecord, Content};
use router_core::{
    AssignedPartition, Batch, Choice, CommitEvent, CommitRequest, Destination, Draft, Event, Fetched, Generation,
    GroupEvent, Header, Origin, Partitioner, ProduceError, ReadEvent, Receipt, Rejection, Request, Run, Topic,
    TopicPartition, WriteEvent, WriteRequest,
};
use wasm_router_sdk::codec::Part;

use crate::driver::Ports;

/// A copy or a dead letter that was written.
pub struct Written {
    pub is_dead_letter: bool,
    pub topic: Topic,
    /// `None` where it takes a partition count that the case does not give.
    pub partition: Option<i32>,
    /// The source record's.
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Written {
    pub fn part(&self, part: Part) -> Option<&[u8]> {
        if part == Part::Key { self.key.as_deref() } else { self.value.as_deref() }
    }
}

pub struct CasePorts<'a> {
    case: &'a Case,
    events: Vec<Event>,
    written: &'a mut Vec<Written>,
    turns: HashMap<Topic, u32>,
    ends: HashMap<(Topic, Option<i32>), i64>,
}

impl<'a> CasePorts<'a> {
    pub fn new(case: &'a Case, input: &[CaseRecord], written: &'a mut Vec<Written>) -> Self {
        let (partitions, fetched) = read_input(case, input);
        let assigned =
            partitions.into_iter().map(|partition| AssignedPartition { partition, start: None, committed: None });
        let events = vec![
            Event::Group(GroupEvent::Assigned(assigned.collect())),
            Event::Read(ReadEvent::Fetched(fetched)),
            Event::Read(ReadEvent::Ended),
        ];
        Self { case, events, written, turns: HashMap::new(), ends: HashMap::new() }
    }

    fn produce(&mut self, runs: &[Run]) -> WriteEvent {
        let (mut receipts, mut error) = (Vec::new(), None);
        for (run, draft) in runs.iter().flat_map(|run| run.drafts().iter().map(move |draft| (run, draft))) {
            match self.write(run, draft) {
                Ok(receipt) => receipts.push(receipt),
                Err(why) => {
                    error = Some(ProduceError::Rejected(Rejection { why, ..Rejection::default() }));
                    break;
                }
            }
        }
        WriteEvent::Produced { destination: Destination::Stream, receipts, error }
    }

    fn write(&mut self, run: &Run, draft: &Draft) -> Result<Receipt, String> {
        let (origin, view, routing) = (run.batch().origin(), draft.view(run.batch()), &self.case.job.routing);
        let topic = routing.label(origin, &view).0.clone();
        let partitioner = if run.is_dead_letter() { Partitioner::Murmur2 } else { routing.partitioner };
        let partition = match (partitioner.choose(origin, &view), self.case.partitions.get(&topic)) {
            (Choice::Spread(spread), Some(&count)) => {
                Some(spread.among(count, self.turns.entry(topic.clone()).or_default(), |_| 0))
            }
            (Choice::Spread(_), None) => None,
            (Choice::Exactly(partition), Some(&count))
                if partition as u32 >= count && (view.topic().is_some() || routing.topic.is_some()) =>
            {
                return Err(format!("it has {count} partitions, so it has no partition {partition}"));
            }
            (Choice::Exactly(partition), _) => Some(partition),
        };
        let headers = view
            .headers()
            .map(|header| (String::from_utf8_lossy(header.name).into_owned(), header.value.map(Vec::from)));
        self.written.push(Written {
            is_dead_letter: run.is_dead_letter(),
            topic: topic.clone(),
            partition,
            offset: view.record.offset,
            timestamp: view.timestamp(),
            key: view.key().map(Vec::from),
            value: view.value().map(Vec::from),
            headers: headers.collect(),
        });
        let end = self.ends.entry((topic, partition)).or_default();
        Ok(Receipt { count: 1, offset: Some(std::mem::replace(end, *end + 1)), partition, ..Receipt::default() })
    }
}

impl Ports for CasePorts<'_> {
    fn request(&mut self, requests: impl Iterator<Item = Request>) {
        for request in requests {
            let answer = match request {
                Request::Write(WriteRequest::Produce { runs, .. }) => Event::Write(self.produce(&runs)),
                Request::Commit(CommitRequest::Check(_)) => Event::Commit(CommitEvent::Checked(Generation::default())),
                Request::Commit(CommitRequest::Commit { .. }) => Event::Commit(CommitEvent::Committed),
                _ => continue,
            };
            self.events.push(answer);
        }
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        events.append(&mut self.events);
    }

    fn wait(&self, until: Instant) {
        std::thread::sleep(until.saturating_duration_since(Instant::now()));
    }

    fn close(self, _: Instant) {}
}

/// The case's partitions in the order in which it first names them, and its records in batches.
fn read_input(case: &Case, input: &[CaseRecord]) -> (Vec<TopicPartition>, Vec<(TopicPartition, Fetched)>) {
    let named = case.job.kafka_input().and_then(|input| input.selection.topics().into_iter().next());
    let default_topic = named.unwrap_or_else(Topic::test);
    let (mut partitions, mut fetched, mut next_offsets) = (Vec::new(), Vec::new(), BTreeMap::new());
    for record in input {
        let topic = record.topic.clone().unwrap_or_else(|| default_topic.clone());
        let partition = TopicPartition { topic: topic.clone(), partition: record.partition.unwrap_or(0) };
        let offset = record.offset.or(next_offsets.get(&partition).copied()).unwrap_or(0);
        if next_offsets.insert(partition.clone(), offset.saturating_add(1)).is_none() {
            partitions.push(partition.clone());
        }
        if !matches!(fetched.last(), Some((last, Fetched::Records(batch))) if *last == partition && !batch.is_full()) {
            let partition_count = case.partitions.get(&topic).copied();
            let origin = Origin { topic, partition: Some(partition.partition), partition_count };
            fetched.push((partition, Fetched::Records(Batch::new(origin))));
        }
        if let Some((_, Fetched::Records(batch))) = fetched.last_mut() {
            let headers = record.headers.iter().flatten();
            let headers = headers.map(|(name, value)| Header { name: name.as_bytes(), value: value.bytes() });
            let (key, value) =
                (record.key.as_ref().and_then(Content::bytes), record.value.as_ref().and_then(Content::bytes));
            batch.push(offset, record.timestamp.flatten(), key, value, headers);
        }
    }
    (partitions, fetched)
}

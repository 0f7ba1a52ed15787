//! What stands in for Kafka in one case: its input so far, and all that is written and committed. It outlasts a restart.

use std::collections::{BTreeMap, HashMap};

use router_config::{Case, CaseRecord, Content};
use router_core::{
    AssignedPartition, Batch, Choice, Destination, Draft, Fetched, Header, Origin, Partitioner, Position, Problem,
    ProduceError, Receipt, Rejection, Restoration, Run, Topic, TopicPartition, WriteEvent,
};
use wasm_router_sdk::codec::Part;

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

pub struct Cluster<'a> {
    case: &'a Case,
    /// The records so far, with their offsets.
    input: Vec<(Position, &'a CaseRecord)>,
    next_offsets: BTreeMap<TopicPartition, i64>,
    committed: BTreeMap<TopicPartition, i64>,
    state: Vec<Batch>,
    pub written: Vec<Written>,
    turns: HashMap<Topic, u32>,
    ends: HashMap<(Topic, Option<i32>), i64>,
}

pub fn push(batch: &mut Batch, offset: i64, record: &CaseRecord) {
    let headers = record.headers.iter().flatten();
    let headers = headers.map(|(name, value)| Header { name: name.as_bytes(), value: value.bytes() });
    let (key, value) = (record.key.as_ref().and_then(Content::bytes), record.value.as_ref().and_then(Content::bytes));
    batch.push(offset, record.timestamp.flatten(), key, value, headers);
}

impl<'a> Cluster<'a> {
    pub fn new(case: &'a Case) -> Self {
        Self {
            case,
            input: Vec::new(),
            next_offsets: BTreeMap::new(),
            committed: BTreeMap::new(),
            state: Vec::new(),
            written: Vec::new(),
            turns: HashMap::new(),
            ends: HashMap::new(),
        }
    }

    fn partition_of(&self, record: &CaseRecord) -> TopicPartition {
        let named = || self.case.job.kafka_input().and_then(|input| input.selection.topics().into_iter().next());
        let topic = record.topic.clone().or_else(named).unwrap_or_else(Topic::test);
        TopicPartition { topic, partition: record.partition.unwrap_or(0) }
    }

    /// The partitions of these records, in the order in which they first name them.
    pub fn assignment<'r>(&self, records: impl Iterator<Item = &'r CaseRecord>) -> Vec<AssignedPartition> {
        let partitions: router_core::IndexMap<_, _> = records.map(|record| (self.partition_of(record), ())).collect();
        let assigned = |partition| {
            let committed = self.committed.get(&partition).copied();
            AssignedPartition { partition, start: committed, committed }
        };
        partitions.into_keys().map(assigned).collect()
    }

    /// Adds records to the input, and returns them in batches.
    pub fn append(&mut self, records: impl Iterator<Item = &'a CaseRecord>) -> Vec<(TopicPartition, Fetched)> {
        let before = self.input.len();
        for record in records {
            let partition = self.partition_of(record);
            let offset = record.offset.or(self.next_offsets.get(&partition).copied()).unwrap_or(0);
            self.input.push((partition.at(offset), record));
            self.next_offsets.insert(partition, offset.saturating_add(1));
        }
        self.batches(self.input[before..].iter())
    }

    /// What a router that starts now reads.
    pub fn uncommitted(&self) -> Vec<(TopicPartition, Fetched)> {
        let is_unread = |at: &Position| self.committed.get(&at.topic_partition()).is_none_or(|next| at.offset >= *next);
        self.batches(self.input.iter().filter(|(position, _)| is_unread(position)))
    }

    fn batches<'r>(
        &self,
        records: impl Iterator<Item = &'r (Position, &'r CaseRecord)>,
    ) -> Vec<(TopicPartition, Fetched)> {
        let mut fetched = Vec::new();
        for (position, record) in records {
            let partition = position.topic_partition();
            if !matches!(fetched.last(), Some((last, Fetched::Records(batch))) if *last == partition && !batch.is_full())
            {
                let partition_count = self.case.partitions.get(&position.topic).copied();
                let origin =
                    Origin { topic: position.topic.clone(), partition: Some(position.partition), partition_count };
                fetched.push((partition, Fetched::Records(Batch::new(origin))));
            }
            if let Some((_, Fetched::Records(batch))) = fetched.last_mut() {
                push(batch, position.offset, record);
            }
        }
        fetched
    }

    pub fn commit(&mut self, offsets: &[Position], state: Vec<Batch>) {
        self.committed.extend(offsets.iter().map(|position| (position.topic_partition(), position.offset)));
        self.state.extend(state);
    }

    pub fn offsets(&self) -> Vec<Position> {
        self.committed.iter().map(|(partition, offset)| partition.at(*offset)).collect()
    }

    pub fn restore(&self, mut restoration: Restoration) -> Result<Restoration, Problem> {
        for batch in &self.state {
            if batch.position(0).topic_partition() == restoration.log {
                restoration.apply(batch)?;
            }
        }
        Ok(restoration)
    }

    pub fn produce(&mut self, runs: &[Run]) -> WriteEvent {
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
        let topic = routing.label(origin, &view).0.into_owned();
        let partitioner =
            if run.is_dead_letter() { Partitioner::Murmur2 } else { routing.of(view.topic()).partitioner };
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

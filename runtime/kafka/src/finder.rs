//! Reads single records by their offsets, with no group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use router_config::{Connection, KafkaInput, OutOfRange};
use router_core::{Batch, Origin, Position, Problem, Selection, TopicPartition};

use super::client::{self, Consumer, PATIENCE};
use super::native::{Message, Queue};
use super::{offsets, wire};

/// Up to this far apart, reading on is quicker than fetching anew.
const NEAR: i64 = 1000;

/// Each is a batch of one record, or says why the topic does not have it.
pub type Found = BTreeMap<Position, Result<Batch, Problem>>;

pub struct RecordFinder(Arc<Consumer>);

impl RecordFinder {
    pub fn connect(connection: &Connection) -> Result<Self, Problem> {
        let input = KafkaInput::plain(connection, Selection::Topics(Vec::new()));
        Ok(Self(offsets::connect(&KafkaInput { out_of_range: OutOfRange::Stop, ..input }, 1 << 20)?.0))
    }

    /// An `Err` is a cluster that does not answer.
    pub fn find(&self, wanted: &BTreeSet<Position>) -> Result<Found, Problem> {
        let (wanted, mut found) = (wanted.iter().collect::<Vec<_>>(), Found::new());
        for positions in wanted.chunk_by(|a, b| a.topic_partition() == b.topic_partition()) {
            let partition = positions[0].topic_partition();
            let (first, end) = match self.span(&partition)? {
                Ok(span) => span,
                Err(absence) => {
                    found.extend(positions.iter().map(|&position| (position.clone(), Err(absence.clone()))));
                    continue;
                }
            };
            let held: Vec<_> = positions.iter().map(|it| it.offset).filter(|it| (first..end).contains(it)).collect();
            for offsets in held.chunk_by(|a, b| b - a <= NEAR) {
                self.read(&partition, offsets, &mut found)?;
            }
            for &position in positions {
                found.entry(position.clone()).or_insert_with(|| Err(absence(position, first, end)));
            }
        }
        Ok(found)
    }

    /// The inner error is a partition that does not exist.
    fn span(&self, partition: &TopicPartition) -> Result<Result<(i64, i64), Problem>, Problem> {
        let count = match offsets::partition_counts(&self.0, &Selection::Topics(vec![partition.topic.clone()])) {
            Ok(counts) => counts.into_values().next().unwrap_or(0),
            Err((Some(topic), problem)) if problem.help.is_none() => {
                return Ok(Err(client::suggest(self.0.client(), &topic, problem, "correct the name")));
            }
            Err((_, problem)) => return Err(problem),
        };
        if partition.partition as u32 >= count {
            let message =
                format!("`{}` has {count} partitions, so it has no partition {}", partition.topic, partition.partition);
            return Ok(Err(Problem::failed(message).help("count them from 0")));
        }
        let at = |when| match offsets::at(&self.0, std::slice::from_ref(partition), when) {
            Ok(found) => Ok(found.into_values().next().unwrap_or(0)),
            Err(error) => Err(offsets::unanswered(&self.0, &error)),
        };
        Ok(Ok((at(Offset::Beginning)?, at(Offset::End)?)))
    }

    /// `offsets` are in order, and there is at least one.
    fn read(&self, partition: &TopicPartition, mut offsets: &[i64], found: &mut Found) -> Result<(), Problem> {
        let failed = |why: &str| client::unanswered(format!("cannot read {partition}: {why}"));
        // The last read may still be stopping, which would undo a forwarding to another queue.
        let queue = Queue::of_partition(&self.0, &partition.topic, partition.partition, None);
        let queue = queue.ok_or_else(|| failed("it has no queue"))?;
        let list = offsets::list([(partition, Offset::Offset(offsets[0]))]).map_err(|it| failed(&it.to_string()))?;
        self.0.incremental_assign(&list).map_err(|error| failed(&error.to_string()))?;
        let (mut last_read, mut why) = (Instant::now(), "the broker does not answer".to_owned());
        while !offsets.is_empty() {
            let Some(message) = queue.take(1).pop() else {
                if last_read.elapsed() > PATIENCE * 2 {
                    return Err(failed(&why));
                }
                thread::sleep(Duration::from_millis(1));
                continue;
            };
            match message.error() {
                Some(Code::PartitionEOF) => break,
                Some(_) => why = String::from_utf8_lossy(message.value().unwrap_or_default()).into_owned(),
                None => {
                    if offsets.binary_search(&message.offset()).is_ok() {
                        let batch = batch_of(partition, &message).ok_or_else(|| failed("its headers are damaged"))?;
                        found.insert(partition.at(message.offset()), Ok(batch));
                    }
                    (offsets, last_read) =
                        (&offsets[offsets.partition_point(|it| *it <= message.offset())..], Instant::now());
                }
            }
        }
        self.0.incremental_unassign(&list).map_err(|error| failed(&error.to_string()))
    }
}

fn batch_of(TopicPartition { topic, partition }: &TopicPartition, message: &Message<'_>) -> Option<Batch> {
    let mut batch = Batch::new(Origin { topic: topic.clone(), partition: Some(*partition), partition_count: None });
    let mut headers = Vec::new();
    wire::read_headers(message.encoded_headers(), &mut headers)?;
    batch.push(message.offset(), message.timestamp(), message.key(), message.value(), headers);
    Some(batch)
}

fn absence(position: &Position, first: i64, end: i64) -> Problem {
    let why = match position.offset {
        offset if offset < first => format!("it was deleted, and the partition now begins at {first}"),
        offset if offset >= end => format!("the partition's committed records end before {end}"),
        _ => "it was compacted away, or belongs to an aborted transaction, or is a transaction's marker".to_owned(),
    };
    Problem::failed(format!("there is no record at {position}: {why}")).help("give the offset of a record")
}

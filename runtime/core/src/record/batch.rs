//! Source records, held by the batch, and where they were read.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use router_records::{Codec, Header, Record, RecordBatch, Records};

use super::{Replayed, Topic};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub topic: Topic,
    pub partition: i32,
}

impl TopicPartition {
    pub fn at(&self, offset: i64) -> Position {
        Position { topic: self.topic.clone(), partition: self.partition, offset }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` partition {}", self.topic, self.partition)
    }
}

/// A place in a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub topic: Topic,
    pub partition: i32,
    pub offset: i64,
}

impl Position {
    pub fn topic_partition(&self) -> TopicPartition {
        TopicPartition { topic: self.topic.clone(), partition: self.partition }
    }
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let [topic, partition, offset] = text.trim().split(':').collect::<Vec<_>>()[..] else { return None };
            let position =
                Self { topic: topic.parse().ok()?, partition: partition.parse().ok()?, offset: offset.parse().ok()? };
            Some(position).filter(|it| it.partition >= 0 && it.offset >= 0)
        };
        read().ok_or("write TOPIC:PARTITION:OFFSET, as in `trades:0:41`")
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` partition {} offset {}", self.topic, self.partition, self.offset)
    }
}

/// Where a batch was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub topic: Topic,
    /// A record from stdin may name none.
    pub partition: Option<i32>,
    /// How many partitions the topic has, where that is known.
    pub partition_count: Option<u32>,
}

impl Origin {
    /// For a record on stdin that says nothing else. Its offset is its line, counted from 0.
    pub fn stdin() -> Self {
        Self { topic: Topic::stdin(), partition: None, partition_count: None }
    }
}

/// Records from one source partition, in order.
pub struct Batch {
    origin: Origin,
    /// Empty if it is sealed.
    pub(crate) records: Records,
    /// The codec that it was read in, where that is known.
    codec: Option<Codec>,
    /// Just these records as their broker stored them, if the output could take that.
    stored: Option<RecordBatch>,
    /// What `size` gave for all its records before it was sealed, or else the size that it is stored in.
    pub(crate) sealed_size: usize,
    /// One for each record, if they come from dead letters.
    pub(crate) replayed: Vec<Replayed>,
}

impl Batch {
    const FULL_RECORDS: usize = 1024;
    const FULL_BYTES: usize = 512 * 1024;

    pub fn new(origin: Origin) -> Self {
        Self { origin, records: Records::default(), codec: None, stored: None, sealed_size: 0, replayed: Vec::new() }
    }

    pub(crate) fn inflated_from(origin: Origin, codec: Codec) -> Self {
        Self { codec: Some(codec), ..Self::new(origin) }
    }

    /// It is not inflated, so it has offsets but no records to look at.
    pub(crate) fn sealed(origin: Origin, stored: RecordBatch) -> Self {
        Self { codec: Some(stored.codec()), sealed_size: stored.size(), stored: Some(stored), ..Self::new(origin) }
    }

    /// The same batch without its inflated records.
    pub(crate) fn resealed(&self) -> Option<Self> {
        let sealed = Self::sealed(self.origin.clone(), self.stored.clone()?);
        Some(Self { sealed_size: self.size(0..self.len()), ..sealed })
    }

    pub fn copy_of(&self, records: Range<u32>) -> Self {
        let replayed = self.replayed.get(records.start as usize..records.end as usize).unwrap_or_default().to_vec();
        Self { records: self.records.copy_of(records), codec: self.codec, replayed, ..Self::new(self.origin.clone()) }
    }

    pub(crate) fn keep_stored(&mut self, stored: RecordBatch) {
        self.stored = Some(stored);
    }

    pub(crate) fn stored(&self) -> Option<&RecordBatch> {
        self.stored.as_ref()
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.records.is_empty() && self.stored.is_some()
    }

    #[inline]
    pub fn push<'a>(
        &mut self,
        offset: i64,
        timestamp: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'a>>,
    ) {
        self.records.push(offset, timestamp, key, value, headers);
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn codec(&self) -> Option<Codec> {
        self.codec
    }

    pub fn len(&self) -> u32 {
        // The stored bytes have often left the processor's cache.
        self.stored.as_ref().filter(|_| self.records.is_empty()).map_or(self.records.len(), RecordBatch::count)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.is_full_times(1)
    }

    #[inline]
    pub(crate) fn is_full_times(&self, times: usize) -> bool {
        self.records.len() as usize >= times * Self::FULL_RECORDS || self.records.bytes() >= times * Self::FULL_BYTES
    }

    /// Makes room for batches of these counts until it is `times` full, if their records are like its own.
    pub(crate) fn reserve_for(&mut self, mut counts: impl Iterator<Item = u32>, times: usize, most_bytes: usize) {
        let (each, mut more) = (self.records.bytes() / self.len().max(1) as usize, 0);
        while self.len() as usize + more < times * Self::FULL_RECORDS
            && let Some(count) = counts.next()
        {
            more += Self::FULL_RECORDS.min(count as usize);
        }
        self.records.reserve(more, (more * each).min(most_bytes).min((times + 1) * Self::FULL_BYTES));
    }

    pub fn memory(&self) -> usize {
        let own = size_of::<Self>() + size_of_val(&self.replayed[..]);
        own + self.records.memory() + self.stored.as_ref().map_or(0, RecordBatch::size)
    }

    /// In the partition that is being read, and so in a replay that of the record's dead letter.
    #[inline]
    pub fn offset(&self, index: u32) -> i64 {
        match (&self.stored, self.replayed.get(index as usize)) {
            (Some(stored), _) => stored.base_offset() + i64::from(index),
            (None, Some(replayed)) => replayed.offset,
            (None, None) => self.record(index).offset,
        }
    }

    /// Where the record was first read.
    pub fn position(&self, index: u32) -> Position {
        Position {
            topic: self.origin.topic.clone(),
            partition: self.origin.partition.unwrap_or(0),
            offset: if self.is_sealed() { self.offset(index) } else { self.record(index).offset },
        }
    }

    /// Names a record for a person.
    pub fn describe(&self, index: u32) -> String {
        let position = self.position(index);
        if self.origin == Origin::stdin() {
            return format!("line {} of stdin", position.offset.saturating_add(1));
        }
        position.to_string()
    }

    /// The bytes of these records' keys, values and headers.
    #[inline]
    pub fn size(&self, records: Range<u32>) -> usize {
        self.records.size(records)
    }

    #[inline]
    pub fn record(&self, index: u32) -> Record<'_> {
        self.records.get(index)
    }
}

#[cfg(test)]
impl Batch {
    /// Partition 2 of `trades`, with nothing in it.
    pub fn sample() -> Self {
        Self::new(Origin { topic: "trades".parse().unwrap(), partition: Some(2), partition_count: Some(3) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;

    use super::*;

    fn bytes() -> impl Strategy<Value = Vec<u8>> {
        vec(any::<u8>(), 0..6)
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_batch_gives_back_what_was_pushed(
            records in vec((option::of(0..i64::MAX), option::of(bytes()), option::of(bytes()), vec((bytes(), option::of(bytes())), 0..4)), 0..8)
        ) {
            let as_headers = |index: usize| records[index].3.iter().map(|(name, value)| Header { name, value: value.as_deref() });
            let mut batch = Batch::sample();
            for (index, (timestamp, key, value, _)) in records.iter().enumerate() {
                batch.push(index as i64 * 3, *timestamp, key.as_deref(), value.as_deref(), as_headers(index));
            }

            prop_assert_eq!(batch.len() as usize, records.len());
            for (index, (timestamp, key, value, _)) in records.iter().enumerate() {
                let record = batch.record(index as u32);
                prop_assert_eq!((record.offset, record.timestamp), (index as i64 * 3, *timestamp));
                prop_assert_eq!((record.key(), record.value()), (key.as_deref(), value.as_deref()));
                prop_assert!(record.headers().eq(as_headers(index)));
            }
        }
    }
}

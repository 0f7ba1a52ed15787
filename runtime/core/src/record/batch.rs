//! Source records, held by the batch in one buffer.
//!
//! Keys, values and headers lie in the layout of the contract's `batch`, so
//! handing an unchanged record to a module is a single copy.

use std::fmt;
use std::ops::Range;

use super::Topic;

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
#[derive(Clone, Debug, PartialEq, Eq)]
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

/// Names are bytes, because Kafka does not check that they are UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub name: &'a [u8],
    pub value: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub offset: i64,
    pub timestamp: Option<i64>,
    /// Read only on demand, because placing a copy seldom needs any of it.
    packed: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    fn part(&self, index: usize) -> Option<&'a [u8]> {
        let mut rest = self.packed;
        for _ in 0..index {
            take_bytes(&mut rest);
        }
        take_bytes(&mut rest)
    }

    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.part(0)
    }

    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.part(1)
    }

    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let mut rest = self.part(2).unwrap_or_default();
        std::iter::from_fn(move || {
            let name = take_bytes(&mut rest)?;
            Some(Header { name, value: take_bytes(&mut rest) })
        })
    }
}

struct Entry {
    offset: i64,
    timestamp: i64,
    start: usize,
    size: usize,
}

/// Records from one source partition, in order.
pub struct Batch {
    origin: Origin,
    entries: Vec<Entry>,
    data: Vec<u8>,
    ascii_header_names: bool,
}

impl Batch {
    const FULL_RECORDS: usize = 1024;
    const FULL_BYTES: usize = 512 * 1024;

    pub fn new(origin: Origin) -> Self {
        Self { origin, entries: Vec::new(), data: Vec::new(), ascii_header_names: true }
    }

    /// Makes room for more records, up to what a full batch holds.
    pub fn reserve(&mut self, records: usize, bytes_each: usize) {
        let records = records.min(Self::FULL_RECORDS);
        self.entries.reserve(records);
        self.data.reserve((records * bytes_each).min(Self::FULL_BYTES + bytes_each));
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
        let data = &mut self.data;
        let start = data.len();
        let mut lengths = 3;
        put_bytes(data, key);
        put_bytes(data, value);
        let length_at = data.len();
        data.extend_from_slice(&[0; 4]);
        for header in headers {
            self.ascii_header_names &= header.name.is_ascii();
            put_bytes(data, Some(header.name));
            put_bytes(data, header.value);
            lengths += 2;
        }
        let length = (data.len() - length_at - 4) as i32;
        data[length_at..length_at + 4].copy_from_slice(&length.to_le_bytes());
        let size = data.len() - start - lengths * size_of::<i32>();
        self.entries.push(Entry { offset, timestamp: timestamp.unwrap_or(-1), start, size });
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.entries.len() >= Self::FULL_RECORDS || self.data.len() >= Self::FULL_BYTES
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.data.capacity() + self.entries.capacity() * size_of::<Entry>()
    }

    #[inline]
    pub fn offset(&self, index: u32) -> i64 {
        self.entries[index as usize].offset
    }

    #[inline]
    pub fn timestamp(&self, index: u32) -> Option<i64> {
        Some(self.entries[index as usize].timestamp).filter(|&timestamp| timestamp != -1)
    }

    pub fn position(&self, index: u32) -> Position {
        Position {
            topic: self.origin.topic.clone(),
            partition: self.origin.partition.unwrap_or(0),
            offset: self.offset(index),
        }
    }

    /// Names a record for a person.
    pub fn describe(&self, index: u32) -> String {
        let Position { topic, partition, offset } = self.position(index);
        if self.origin == Origin::stdin() {
            return format!("line {} of stdin", offset.saturating_add(1));
        }
        format!("`{topic}` partition {partition} offset {offset}")
    }

    /// The bytes of these records' keys, values and headers.
    pub fn size(&self, records: Range<u32>) -> usize {
        self.entries[records.start as usize..records.end as usize].iter().map(|entry| entry.size).sum()
    }

    #[inline]
    pub fn record(&self, index: u32) -> Record<'_> {
        Record { offset: self.offset(index), timestamp: self.timestamp(index), packed: self.packed(index) }
    }

    /// A record's key, value and headers in the contract's layout, but with header names as read.
    #[inline]
    pub fn packed(&self, index: u32) -> &[u8] {
        let index = index as usize;
        let end = self.entries.get(index + 1).map_or(self.data.len(), |next| next.start);
        &self.data[self.entries[index].start..end]
    }

    /// If so, `packed` can go to a module as it is.
    pub fn has_ascii_header_names(&self) -> bool {
        self.ascii_header_names
    }
}

/// Appends the contract's `bytes`: a length, -1 for none, then the content.
#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    let length = bytes.map_or(-1, |bytes| bytes.len() as i32);
    out.extend_from_slice(&length.to_le_bytes());
    out.extend_from_slice(bytes.unwrap_or_default());
}

#[inline]
fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, tail) = rest.split_first_chunk()?;
    *rest = tail;
    rest.split_off(..usize::try_from(i32::from_le_bytes(*length)).ok()?)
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

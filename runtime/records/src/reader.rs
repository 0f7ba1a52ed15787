//! Inflates a batch a part at a time, so that a small batch which holds much cannot fill the memory.

use std::ops::Range;

use crate::batch::{LOG_APPEND_TIME, at};
use crate::codec::Inflating;
use crate::records::{Entry, check_content};
use crate::{Codec, RecordBatch, Records, Unreadable, damaged, legacy, varint};

const LONGEST_LENGTH: usize = 5;

pub struct RecordReader {
    source: Inflating,
    /// Inflated, and not in a part yet.
    carried: Vec<u8>,
    unread: u32,
    /// How many more bytes it may inflate.
    allowance: usize,
    base_offset: i64,
    base_timestamp: i64,
    log_append_time: Option<i64>,
    /// Those that the next record may have.
    offsets: Range<i64>,
    wanted: Range<i64>,
}

impl RecordReader {
    /// `limit` is the most that the whole batch may inflate to.
    pub fn new(batch: &RecordBatch, limit: usize) -> Result<Self, Unreadable> {
        let time = |at| batch.field(at).map(i64::from_be_bytes);
        let (source, unread, base_offset, allowance) = if batch.is_legacy() {
            let (records, count) = legacy::convert(batch, limit)?;
            (Codec::None.inflate(records.into(), limit)?, count, 0, usize::MAX)
        } else {
            (batch.codec().inflate(batch.bytes.slice(at::RECORDS..), limit)?, batch.count(), batch.base_offset(), limit)
        };
        Ok(Self {
            source,
            carried: Vec::new(),
            unread,
            allowance,
            base_offset,
            base_timestamp: time(at::BASE_TIMESTAMP).unwrap_or(0),
            log_append_time: time(at::MAX_TIMESTAMP).filter(|_| batch.attributes() & LOG_APPEND_TIME != 0),
            offsets: base_offset..batch.next_offset(),
            wanted: batch.wanted.clone(),
        })
    }

    pub fn is_finished(&self) -> bool {
        self.unread == 0
    }

    /// Appends records until there are no more, or `records` takes `most_bytes` and has at least one more. After
    /// an error it has none of this call's, and the reader is of no more use.
    pub fn read_into(&mut self, records: &mut Records, most_bytes: usize) -> Result<(), Unreadable> {
        let before = records.len();
        self.read(records, most_bytes).inspect_err(|_| records.truncate(before))
    }

    fn read(&mut self, records: &mut Records, most_bytes: usize) -> Result<(), Unreadable> {
        let (before, start) = (records.len(), records.data.len());
        let mut at = start;
        records.data.append(&mut self.carried);
        while self.unread > 0 {
            if records.len() > before && at + size_of_val(&records.entries[..]) >= most_bytes {
                self.carried = records.data.split_off(at);
                return Ok(());
            }
            let mut rest = &records.data[at..];
            let has_length = rest.len() >= LONGEST_LENGTH;
            match varint::take(&mut rest).and_then(|length| i32::try_from(length).ok()?.try_into().ok()) {
                Some(length) if length <= rest.len() => {
                    at = records.data.len() - rest.len() + length;
                    let entry = self.entry(&rest[..length], at).ok_or_else(|| damaged("a record in it is damaged"))?;
                    if self.wanted.contains(&entry.offset) {
                        records.entries.push(entry);
                    }
                    self.unread -= 1;
                    continue;
                }
                Some(length) if length - rest.len() > self.allowance => return Err(Unreadable::TooLarge),
                None if has_length => return Err(damaged("a record in it has an impossible length")),
                Some(_) | None => {}
            }
            if records.len() == before {
                records.data.drain(start..std::mem::replace(&mut at, start));
            }
            self.inflate_more(&mut records.data)?;
        }
        if at < records.data.len() || self.source.append_to(&mut Vec::new())? > 0 {
            return Err(damaged("it holds more than its header counts"));
        }
        Ok(())
    }

    fn inflate_more(&mut self, data: &mut Vec<u8>) -> Result<(), Unreadable> {
        let count = self.source.append_to(data)?;
        if count == 0 {
            return Err(damaged("it holds fewer records than its header counts"));
        }
        self.allowance = self.allowance.checked_sub(count).ok_or(Unreadable::TooLarge)?;
        Ok(())
    }

    /// `record` is what follows the length, and ends at `end` in the buffer.
    #[inline]
    fn entry(&mut self, mut record: &[u8], end: usize) -> Option<Entry> {
        let _attributes = record.split_off_first()?;
        let timestamp = self.base_timestamp.wrapping_add(varint::take(&mut record)?);
        let offset = self.base_offset.checked_add(varint::take(&mut record)?).filter(|it| self.offsets.contains(it))?;
        self.offsets.start = offset + 1;
        Some(Entry {
            offset,
            timestamp: self.log_append_time.unwrap_or(timestamp),
            start: end - record.len(),
            length: record.len() as u32,
            size: check_content(record)? as u32,
        })
    }
}

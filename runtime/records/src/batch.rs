//! A record batch as a broker stores it, and all that its header says without inflating it.

use std::ops::Range;

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest, crc32_iscsi};

use crate::{Codec, Unreadable, damaged, legacy};

/// Where each field of the header begins. All are big-endian.
pub(crate) mod at {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const COUNT: usize = 57;
    pub const RECORDS: usize = 61;
}

pub(crate) const MAGIC: u8 = 2;
pub(crate) const CODEC: u16 = 0b111;
pub(crate) const LOG_APPEND_TIME: u16 = 1 << 3;
const TRANSACTIONAL: u16 = 1 << 4;
const CONTROL: u16 = 1 << 5;

/// So that adding a delta to an offset cannot overflow.
const OFFSETS: Range<i64> = 0..i64::MAX / 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProducerEpoch {
    pub id: i64,
    pub epoch: i16,
}

/// What makes a batch one producer's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub producer: ProducerEpoch,
    pub sequence: i32,
    pub is_transactional: bool,
}

/// Its CRC is right. It may also be one message of the formats from before Kafka 0.11.
#[derive(Clone, Debug)]
pub struct RecordBatch {
    pub(crate) bytes: Bytes,
    codec: Codec,
    /// A reader skips the records outside these offsets.
    pub(crate) wanted: Range<i64>,
}

impl RecordBatch {
    /// Takes the first batch of a log. `None` if there is none, or only a piece that the broker has cut off.
    pub fn split_from(log: &mut Bytes) -> Result<Option<Self>, Unreadable> {
        if log.len() <= at::MAGIC {
            return Ok(None);
        }
        let (is_legacy, length) = (log[at::MAGIC] < MAGIC, i32::from_be_bytes(field(log, at::LENGTH)));
        if log[at::MAGIC] > MAGIC {
            return Err(Unreadable::Damaged(format!("it is in the unknown format {}", log[at::MAGIC])));
        }
        let size = at::LEADER_EPOCH + length.max(0) as usize;
        if size < if is_legacy { legacy::SMALLEST } else { at::RECORDS } {
            return Err(damaged("it is shorter than its header"));
        }
        if size > log.len() {
            return Ok(None);
        }
        let mut batch = Self { bytes: log.split_to(size), codec: Codec::None, wanted: OFFSETS };
        let is_intact = match is_legacy {
            true => legacy::is_intact(&batch.bytes),
            false => crc32_iscsi(&batch.bytes[at::ATTRIBUTES..]).to_be_bytes() == field(&batch.bytes, at::CRC),
        };
        if !is_intact {
            return Err(damaged("it fails its CRC check"));
        }
        if !OFFSETS.contains(&batch.base_offset()) || batch.last_offset_delta() < 0 || batch.signed_count() < 0 {
            return Err(damaged("its header has an impossible offset or count"));
        }
        batch.codec = Codec::of_attributes(batch.attributes())?;
        Ok(Some(batch))
    }

    pub(crate) fn new(bytes: Bytes, codec: Codec) -> Self {
        Self { bytes, codec, wanted: OFFSETS }
    }

    pub(crate) fn is_legacy(&self) -> bool {
        self.bytes[at::MAGIC] < MAGIC
    }

    /// `None` in the old formats, which lack the field.
    pub(crate) fn field<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        (!self.is_legacy()).then(|| field(&self.bytes, at))
    }

    pub(crate) fn attributes(&self) -> u16 {
        self.field(at::ATTRIBUTES).map_or_else(|| legacy::attributes(&self.bytes), u16::from_be_bytes)
    }

    /// In the old formats it is the offset of the last record.
    pub fn base_offset(&self) -> i64 {
        i64::from_be_bytes(field(&self.bytes, at::BASE_OFFSET))
    }

    fn last_offset_delta(&self) -> i32 {
        self.field(at::LAST_OFFSET_DELTA).map_or(0, i32::from_be_bytes)
    }

    /// Where the next batch may begin. Compaction can have removed the records just before it.
    pub fn next_offset(&self) -> i64 {
        self.base_offset() + i64::from(self.last_offset_delta()) + 1
    }

    fn signed_count(&self) -> i32 {
        self.field(at::COUNT).map_or(1, i32::from_be_bytes)
    }

    /// A compressed message of the old formats counts as one.
    pub fn count(&self) -> u32 {
        self.signed_count() as u32
    }

    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// Its size as it is stored.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// -1 if it has none.
    pub fn max_timestamp(&self) -> i64 {
        self.field(at::MAX_TIMESTAMP).map_or(-1, i64::from_be_bytes)
    }

    /// That of its first record, where the header tells.
    pub fn first_timestamp(&self) -> Option<i64> {
        let time = match self.attributes() & LOG_APPEND_TIME {
            0 => self.field(at::BASE_TIMESTAMP).filter(|_| self.is_forwardable()),
            _ => self.field(at::MAX_TIMESTAMP),
        };
        time.map(i64::from_be_bytes).filter(|time| *time >= 0)
    }

    /// -1 if it has none.
    pub fn leader_epoch(&self) -> i32 {
        self.field(at::LEADER_EPOCH).map_or(-1, i32::from_be_bytes)
    }

    /// `None` in the old formats.
    pub fn stamp(&self) -> Option<Stamp> {
        let (id, epoch) = (self.field(at::PRODUCER_ID)?, self.field(at::PRODUCER_EPOCH)?);
        Some(Stamp {
            producer: ProducerEpoch { id: i64::from_be_bytes(id), epoch: i16::from_be_bytes(epoch) },
            sequence: i32::from_be_bytes(self.field(at::BASE_SEQUENCE)?),
            is_transactional: self.attributes() & TRANSACTIONAL != 0,
        })
    }

    /// It holds a marker of the broker's, and no records.
    pub fn is_control(&self) -> bool {
        self.attributes() & CONTROL != 0
    }

    /// Narrows it to the records at these offsets.
    pub fn clip(&mut self, offsets: Range<i64>) {
        self.wanted = self.wanted.start.max(offsets.start)..self.wanted.end.min(offsets.end);
    }

    /// A copy that does not keep the rest of its fetch in memory.
    pub fn detached(self) -> Self {
        Self { bytes: Bytes::copy_from_slice(&self.bytes), ..self }
    }

    /// Whether a broker would take its compressed bytes for exactly the records that a reader finds in it.
    pub fn is_forwardable(&self) -> bool {
        let has_no_gap = i64::from(self.count()) == self.next_offset() - self.base_offset();
        let is_all_wanted = self.wanted.start <= self.base_offset() && self.next_offset() <= self.wanted.end;
        // With any other attribute, the header's timestamps are not the records' own.
        !self.is_legacy() && has_no_gap && is_all_wanted && self.attributes() & !(CODEC | TRANSACTIONAL) == 0
    }

    /// The same records, as a producer sends them. It must be forwardable.
    pub fn stamped(&self, Stamp { producer, sequence, is_transactional }: Stamp) -> StampedBatch {
        let attributes = self.codec as u16 | if is_transactional { TRANSACTIONAL } else { 0 };
        let (mut header, records) = (field::<{ at::RECORDS }>(&self.bytes, 0), self.bytes.slice(at::RECORDS..));
        put(&mut header, at::BASE_OFFSET, 0_i64.to_be_bytes());
        put(&mut header, at::LEADER_EPOCH, (-1_i32).to_be_bytes());
        put(&mut header, at::ATTRIBUTES, attributes.to_be_bytes());
        put(&mut header, at::PRODUCER_ID, producer.id.to_be_bytes());
        put(&mut header, at::PRODUCER_EPOCH, producer.epoch.to_be_bytes());
        put(&mut header, at::BASE_SEQUENCE, sequence.to_be_bytes());
        let mut crc = Digest::new(CrcAlgorithm::Crc32Iscsi);
        crc.update(&header[at::ATTRIBUTES..]);
        crc.update(&records);
        put(&mut header, at::CRC, (crc.finalize() as u32).to_be_bytes());
        StampedBatch { header, records }
    }
}

/// A batch on its way to a broker. It is in two parts, so that a new header takes no copy of the records.
#[derive(Clone, Debug)]
pub struct StampedBatch {
    pub header: [u8; at::RECORDS],
    pub records: Bytes,
}

impl StampedBatch {
    pub fn size(&self) -> usize {
        self.header.len() + self.records.len()
    }

    pub fn to_vec(&self) -> Vec<u8> {
        [&self.header[..], &self.records].concat()
    }
}

/// The caller has checked the length.
pub(crate) fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&bytes[at..at + N]);
    field
}

pub(crate) fn put<const N: usize>(bytes: &mut [u8], at: usize, field: [u8; N]) {
    bytes[at..at + N].copy_from_slice(&field);
}

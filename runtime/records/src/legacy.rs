//! The message formats from before Kafka 0.11, which a broker still serves if a topic was written in them.
//!
//! A message is one record, or wraps a compressed set of messages and then has the last one's offset.

use bytes::{Buf, Bytes};
use twox_hash::XxHash32;

use crate::batch::{CODEC, LOG_APPEND_TIME, at, field};
use crate::builder::put_start;
use crate::records::put_content;
use crate::{Codec, RecordBatch, Unreadable, damaged};

/// With no timestamp, no key and no value.
pub const SMALLEST: usize = 26;
const CRC: usize = 12;
const ATTRIBUTES: usize = 17;

struct Message<'a> {
    offset: i64,
    /// Format 0 has none.
    timestamp: Option<i64>,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

pub fn is_intact(message: &[u8]) -> bool {
    crc32fast::hash(&message[at::MAGIC..]).to_be_bytes() == field(message, CRC)
}

pub fn attributes(message: &[u8]) -> u16 {
    u16::from(message[ATTRIBUTES]) & (CODEC | LOG_APPEND_TIME)
}

/// Returns its records in the present format, counted from offset 0 and time 0, and how many there are.
pub fn convert(batch: &RecordBatch, limit: usize) -> Result<(Vec<u8>, u32), Unreadable> {
    let broken = || damaged("a message in it is damaged");
    let outer = take_message(&mut &batch.bytes[..]).ok_or_else(broken)?;
    let inflated = match (batch.codec(), outer.value) {
        (Codec::None, _) => batch.bytes.to_vec(),
        (codec, value) => inflate(codec, value.unwrap_or_default(), limit)?,
    };
    let (mut rest, mut last_offset) = (&inflated[..], 0);
    while !rest.is_empty() {
        last_offset = take_message(&mut rest).ok_or_else(broken)?.offset;
    }
    // In format 1 the inner offsets are relative.
    let shift = outer.offset.wrapping_sub(last_offset);
    let log_append_time = outer.timestamp.filter(|_| batch.attributes() & LOG_APPEND_TIME != 0);

    let (mut rest, mut records, mut content, mut count) = (&inflated[..], Vec::new(), Vec::new(), 0);
    while let Some(Message { offset, timestamp, key, value }) = take_message(&mut rest) {
        content.clear();
        put_content(&mut content, key, value, []);
        put_start(&mut records, log_append_time.or(timestamp).unwrap_or(-1), offset.wrapping_add(shift), content.len());
        records.extend_from_slice(&content);
        count += 1;
    }
    Ok((records, count))
}

fn inflate(codec: Codec, value: &[u8], limit: usize) -> Result<Vec<u8>, Unreadable> {
    let mut compressed = value.to_vec();
    if codec == Codec::Lz4 {
        mend_lz4_checksum(&mut compressed);
    }
    let (mut source, mut inflated) = (codec.inflate(Bytes::from(compressed), limit)?, Vec::new());
    while inflated.len() <= limit && source.append_to(&mut inflated)? > 0 {}
    if inflated.len() > limit { Err(Unreadable::TooLarge) } else { Ok(inflated) }
}

/// Format 0 computed the checksum of an lz4 frame's header wrongly. The message's CRC has covered the same bytes.
fn mend_lz4_checksum(frame: &mut [u8]) {
    const DESCRIPTOR: usize = 4;
    const HAS_CONTENT_SIZE: u8 = 1 << 3;
    let has_content_size = frame.get(DESCRIPTOR).is_some_and(|flags| flags & HAS_CONTENT_SIZE != 0);
    let checksum_at = DESCRIPTOR + if has_content_size { 10 } else { 2 };
    if checksum_at < frame.len() {
        frame[checksum_at] = (XxHash32::oneshot(0, &frame[DESCRIPTOR..checksum_at]) >> 8) as u8;
    }
}

fn take_message<'a>(set: &mut &'a [u8]) -> Option<Message<'a>> {
    let offset = set.try_get_i64().ok()?;
    let mut message = take_bytes(set)??;
    let [_, _, _, _, magic, _attributes] = *message.split_off(..6)? else { return None };
    let timestamp = if magic == 0 { None } else { Some(message.try_get_i64().ok()?) };
    Some(Message { offset, timestamp, key: take_bytes(&mut message)?, value: take_bytes(&mut message)? })
}

fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match bytes.try_get_i32().ok()? {
        -1 => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

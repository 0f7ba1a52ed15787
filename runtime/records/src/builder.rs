//! Makes record batches. Its buffers serve one batch after another.

use std::io;

use crate::batch::{MAGIC, at, put};
use crate::records::put_content;
use crate::{Codec, Header, Record, RecordBatch, varint};

/// A larger buffer is given back after its batch.
const KEPT_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct BatchBuilder {
    records: Vec<u8>,
    content: Vec<u8>,
    /// A batch is copied from here, so that it waits for its answer with no spare capacity.
    encoded: Vec<u8>,
    count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BatchBuilder {
    /// Adds a record's key, value and headers as they are.
    #[inline]
    pub fn copy(&mut self, timestamp: Option<i64>, record: &Record<'_>) {
        self.begin_record(timestamp, record.content.len());
        self.records.extend_from_slice(record.content);
    }

    /// Adds a record's headers as they are, with this key and value.
    #[inline]
    pub fn copy_with(&mut self, timestamp: Option<i64>, key: Option<&[u8]>, value: Option<&[u8]>, record: &Record<'_>) {
        let size = |bytes: Option<&[u8]>| bytes.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len());
        let headers = record.encoded_headers();
        self.begin_record(timestamp, size(key) + size(value) + headers.len());
        varint::put_bytes(&mut self.records, key);
        varint::put_bytes(&mut self.records, value);
        self.records.extend_from_slice(headers);
    }

    #[inline]
    fn begin_record(&mut self, timestamp: Option<i64>, content_size: usize) {
        let timestamp = timestamp.unwrap_or(-1);
        if self.count == 0 {
            (self.base_timestamp, self.max_timestamp) = (timestamp, timestamp);
        }
        put_start(&mut self.records, timestamp.wrapping_sub(self.base_timestamp), self.count.into(), content_size);
        self.max_timestamp = self.max_timestamp.max(timestamp);
        self.count += 1;
    }

    #[inline]
    pub fn push<'a>(
        &mut self,
        timestamp: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'a>>,
    ) {
        let mut content = std::mem::take(&mut self.content);
        put_content(&mut content, key, value, headers);
        self.copy(timestamp, &Record { offset: 0, timestamp, content: &content });
        content.clear();
        self.content = content;
    }

    /// There must be a record. The batch has no producer and no CRC until it is stamped.
    pub fn finish(&mut self, codec: Codec, level: Option<u32>) -> io::Result<RecordBatch> {
        self.encoded.resize(at::RECORDS, 0);
        let compressed = codec.compress(&self.records, level, &mut self.encoded);
        let mut bytes = self.encoded.clone();
        let count = std::mem::take(&mut self.count);
        for buffer in [&mut self.records, &mut self.content, &mut self.encoded] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
        compressed?;
        let length = i32::try_from(bytes.len() - at::LEADER_EPOCH).map_err(io::Error::other)?;
        put(&mut bytes, at::LENGTH, length.to_be_bytes());
        put(&mut bytes, at::MAGIC, [MAGIC]);
        put(&mut bytes, at::ATTRIBUTES, (codec as u16).to_be_bytes());
        put(&mut bytes, at::LAST_OFFSET_DELTA, (count - 1).to_be_bytes());
        put(&mut bytes, at::BASE_TIMESTAMP, self.base_timestamp.to_be_bytes());
        put(&mut bytes, at::MAX_TIMESTAMP, self.max_timestamp.to_be_bytes());
        put(&mut bytes, at::COUNT, count.to_be_bytes());
        Ok(RecordBatch::new(bytes.into(), codec))
    }
}

/// Appends what a record has before its key.
#[inline]
pub(crate) fn put_start(out: &mut Vec<u8>, timestamp_delta: i64, offset_delta: i64, content_size: usize) {
    const NO_ATTRIBUTES: u8 = 0;
    varint::put(out, (1 + varint::size(timestamp_delta) + varint::size(offset_delta) + content_size) as i64);
    out.push(NO_ATTRIBUTES);
    varint::put(out, timestamp_delta);
    varint::put(out, offset_delta);
}

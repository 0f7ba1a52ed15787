//! Inflated records in one buffer.
//!
//! A record's key, value and headers stay in Kafka's own layout, so writing an unchanged one copies one slice.

use std::ops::Range;

use crate::varint;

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
    /// Its key, value and headers in Kafka's layout. It is known to be whole, and is read only on demand.
    pub content: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        varint::take_bytes(&mut { self.content })?
    }

    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.parts().1
    }

    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        self.parts().2
    }

    /// The key, the value and the headers.
    #[inline(always)]
    pub fn parts(&self) -> (Option<&'a [u8]>, Option<&'a [u8]>, Headers<'a>) {
        let mut rest = self.content;
        let (key, value) = (varint::take_bytes(&mut rest).flatten(), varint::take_bytes(&mut rest).flatten());
        let _count = varint::take(&mut rest);
        (key, value, Headers(rest))
    }

    /// Its headers in Kafka's layout, with their count.
    #[inline]
    pub(crate) fn encoded_headers(&self) -> &'a [u8] {
        let mut rest = self.content;
        let (_key, _value) = (varint::take_bytes(&mut rest), varint::take_bytes(&mut rest));
        rest
    }
}

pub struct Headers<'a>(&'a [u8]);

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Header<'a>> {
        Some(Header { name: varint::take_bytes(&mut self.0)??, value: varint::take_bytes(&mut self.0)? })
    }
}

pub(crate) struct Entry {
    pub offset: i64,
    pub timestamp: i64,
    /// Where its content lies in the buffer.
    pub start: usize,
    pub length: u32,
    /// The content without its lengths.
    pub size: u32,
}

#[derive(Default)]
pub struct Records {
    pub(crate) entries: Vec<Entry>,
    pub(crate) data: Vec<u8>,
}

impl Records {
    #[inline]
    pub fn push<'a>(
        &mut self,
        offset: i64,
        timestamp: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'a>>,
    ) {
        let start = self.data.len();
        let size = put_content(&mut self.data, key, value, headers) as u32;
        let length = (self.data.len() - start) as u32;
        self.entries.push(Entry { offset, timestamp: timestamp.unwrap_or(-1), start, length, size });
    }

    pub fn copy_of(&self, records: Range<u32>) -> Self {
        let entries = &self.entries[records.start as usize..records.end as usize];
        let mut data = Vec::with_capacity(entries.iter().map(|entry| entry.length as usize).sum());
        let copy = |entry: &Entry| {
            let start = data.len();
            data.extend_from_slice(&self.data[entry.start..][..entry.length as usize]);
            Entry { start, ..*entry }
        };
        Self { entries: entries.iter().map(copy).collect(), data }
    }

    pub fn reserve(&mut self, records: usize, bytes: usize) {
        self.entries.reserve(records);
        self.data.reserve(bytes);
    }

    /// Gives back spare room if there is much. A little would cost a call to the system, and page faults afterwards.
    pub fn trim(&mut self) {
        if self.memory() > self.bytes() + self.bytes() / 3 {
            self.entries.shrink_to_fit();
            self.data.shrink_to_fit();
        }
    }

    pub fn truncate(&mut self, count: u32) {
        self.entries.truncate(count as usize);
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The memory that is in use.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.data.len() + size_of_val(&self.entries[..])
    }

    /// The memory that is allocated.
    pub fn memory(&self) -> usize {
        self.data.capacity() + self.entries.capacity() * size_of::<Entry>()
    }

    /// The bytes of these records' keys, values and headers.
    #[inline]
    pub fn size(&self, records: Range<u32>) -> usize {
        self.entries[records.start as usize..records.end as usize].iter().map(|entry| entry.size as usize).sum()
    }

    #[inline]
    pub fn get(&self, index: u32) -> Record<'_> {
        let Entry { offset, timestamp, start, length, .. } = self.entries[index as usize];
        let content = &self.data[start..start + length as usize];
        Record { offset, timestamp: (timestamp != -1).then_some(timestamp), content }
    }
}

/// Appends a key, a value and headers. Returns their size without their lengths.
#[inline]
pub(crate) fn put_content<'a>(
    out: &mut Vec<u8>,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: impl IntoIterator<Item = Header<'a>>,
) -> usize {
    let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    varint::put_bytes(out, key);
    varint::put_bytes(out, value);
    let (count_at, mut count, mut size) = (out.len(), 0, length(key) + length(value));
    out.push(0);
    for Header { name, value } in headers {
        varint::put_bytes(out, Some(name));
        varint::put_bytes(out, value);
        count += 1;
        size += name.len() + length(value);
    }
    if varint::size(count) == 1 {
        out[count_at] = (count << 1) as u8;
    } else {
        let mut encoded = Vec::new();
        varint::put(&mut encoded, count);
        out.splice(count_at..=count_at, encoded);
    }
    size
}

/// The size of a key, a value and headers without their lengths. `None` unless `content` is exactly that.
#[inline]
pub(crate) fn check_content(mut content: &[u8]) -> Option<usize> {
    let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    let mut size = length(varint::take_bytes(&mut content)?) + length(varint::take_bytes(&mut content)?);
    for _ in 0..u32::try_from(varint::take(&mut content)?).ok()? {
        size += varint::take_bytes(&mut content)??.len() + length(varint::take_bytes(&mut content)?);
    }
    content.is_empty().then_some(size)
}

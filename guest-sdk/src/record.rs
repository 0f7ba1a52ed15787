//! A record as a hook sees it. It borrows the bytes that the router sent.

use std::borrow::Cow;
use std::fmt;

use elsa::FrozenVec;
use serde::Deserialize;

use crate::batch::{put_bytes, take_bytes};
use crate::field::{self, Field};
use crate::scan::{Path, is_same};
use crate::{Context, Result};

/// One record, with the changes that earlier hooks made. Only a [`Verdict`](crate::Verdict) changes it further.
pub struct Record<'a> {
    pub(crate) topic: &'a str,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) timestamp: Option<i64>,
    pub(crate) destination: Option<&'a str>,
    pub(crate) destination_partition: Option<i32>,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    /// Packed as in the contract, and unpacked only when a hook asks.
    pub(crate) headers: Cow<'a, [u8]>,
    /// Strings that had escapes, kept here so that every field can lend a `&str`.
    pub(crate) unescaped: FrozenVec<String>,
}

/// Names can repeat, and their order is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub name: &'a str,
    pub value: Option<&'a [u8]>,
}

impl<'a> Record<'a> {
    /// The topic that it was read from.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// The partition that it was read from.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Milliseconds since the Unix epoch.
    pub fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }

    /// The topic that it is headed for so far.
    pub fn destination(&self) -> Option<&'a str> {
        self.destination
    }

    /// The partition that an earlier edit named.
    pub fn destination_partition(&self) -> Option<i32> {
        self.destination_partition
    }

    pub fn key(&self) -> Option<&'a [u8]> {
        self.key
    }

    /// `None` is a tombstone, which is not the same as an empty value.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }

    pub fn is_tombstone(&self) -> bool {
        self.value.is_none()
    }

    /// The value as text. Fails on a tombstone, and on bytes that are not UTF-8.
    pub fn text(&self) -> Result<&'a str> {
        str::from_utf8(self.present_value()?).context("the value is not UTF-8")
    }

    /// Parses the whole value. Fails on a tombstone.
    pub fn json<T: Deserialize<'a>>(&self) -> Result<T> {
        field::parse(self.present_value()?).context("the value is not the expected JSON")
    }

    /// Finds one field of a JSON value without building a tree.
    ///
    /// The path is names and array indexes joined by dots, such as `items.0.price`. Malformed JSON
    /// is an error, wherever in the value it is. A tombstone has no fields. Of repeated names the
    /// last wins.
    pub fn field(&self, path: &str) -> Result<Field<'_>> {
        Field::find(self.value, Path::Dotted(path), &self.unescaped)
    }

    /// Like [`field`](Self::field), for names that contain dots.
    pub fn field_at(&self, path: &[&str]) -> Result<Field<'_>> {
        Field::find(self.value, Path::Parts(path), &self.unescaped)
    }

    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        let mut rest = &*self.headers;
        std::iter::from_fn(move || {
            let name = str::from_utf8(take_bytes(&mut rest)??).ok()?;
            Some(Header { name, value: take_bytes(&mut rest)? })
        })
    }

    /// The value of the last header with this name, unless it is null.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let (mut rest, mut found) = (&*self.headers, None);
        while let (Some(Some(its_name)), Some(value)) = (take_bytes(&mut rest), take_bytes(&mut rest)) {
            if is_same(its_name, name.as_bytes()) {
                found = value;
            }
        }
        found
    }

    /// Like [`header`](Self::header), and fails if the value is not UTF-8.
    pub fn header_text(&self, name: &str) -> Result<Option<&str>> {
        self.header(name).map(str::from_utf8).transpose().with_context(|| format!("header {name:?} is not UTF-8"))
    }

    fn present_value(&self) -> Result<&'a [u8]> {
        self.value.context("the record is a tombstone, so it has no value; check `is_tombstone()` first")
    }
}

/// Records for tests.
impl<'a> Record<'a> {
    /// A record with this value and nothing else, at offset 0 of partition 0 of `test`.
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { value: Some(value.as_ref()), ..Self::tombstone() }
    }

    pub fn tombstone() -> Self {
        Self {
            topic: "test",
            partition: 0,
            offset: 0,
            timestamp: None,
            destination: None,
            destination_partition: None,
            key: None,
            value: None,
            headers: Cow::Borrowed(&[]),
            unescaped: FrozenVec::new(),
        }
    }

    pub fn with_key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: Some(key.as_ref()), ..self }
    }

    pub fn with_header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.with_packed_header(name, Some(value.as_ref()))
    }

    pub fn with_null_header(self, name: &str) -> Self {
        self.with_packed_header(name, None)
    }

    pub fn with_timestamp(self, milliseconds: i64) -> Self {
        Self { timestamp: Some(milliseconds), ..self }
    }

    pub fn with_source(self, topic: &'a str, partition: i32, offset: i64) -> Self {
        Self { topic, partition, offset, ..self }
    }

    pub fn with_destination(self, topic: &'a str) -> Self {
        Self { destination: Some(topic), ..self }
    }

    fn with_packed_header(mut self, name: &str, value: Option<&[u8]>) -> Self {
        put_bytes(self.headers.to_mut(), Some(name.as_bytes()));
        put_bytes(self.headers.to_mut(), value);
        self
    }
}

/// Shows where the record is, and none of its content.
impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("topic", &self.topic)
            .field("partition", &self.partition)
            .field("offset", &self.offset)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_header_of_a_name_wins_even_if_it_is_null() {
        let record = Record::new("").with_header("h", "1").with_header("n", "x").with_header("h", "2");
        let record = record.with_null_header("n");

        assert_eq!(record.headers().map(|header| header.name).collect::<Vec<_>>(), ["h", "n", "h", "n"]);
        assert_eq!((record.header("h"), record.header("n")), (Some(b"2".as_slice()), None));
    }

    #[test]
    fn a_parse_error_does_not_repeat_the_payload() {
        #[derive(Debug, Deserialize)]
        enum Side {
            Buy,
        }
        let number = Record::new(r#""secret, expected x""#).json::<u32>().unwrap_err();
        let variant = Record::new(r#""secret""#).json::<Side>().unwrap_err();

        assert_eq!(format!("{number:#}"), "the value is not the expected JSON: expected u32 at line 1 column 20");
        assert_eq!(format!("{variant:#}"), "the value is not the expected JSON: expected `Buy` at line 1 column 8");
    }
}

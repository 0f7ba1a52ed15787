//! How a key or a value names its schema in a registry: by a frame around it, or by a header.

use super::Encoded;
use crate::{Edits, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}

impl Part {
    /// `key` or `value`.
    pub fn name(self) -> &'static str {
        if self == Self::Key { "key" } else { "value" }
    }

    /// The header that can name its schema.
    pub fn header(self) -> &'static str {
        if self == Self::Key { "__key_schema_id" } else { "__value_schema_id" }
    }

    #[inline(always)]
    pub fn of<'a>(self, record: &Record<'a>) -> Option<&'a [u8]> {
        if self == Self::Key { record.key() } else { record.value() }
    }
}

/// A key or a value, with all that it takes to read it.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub bytes: &'a [u8],
    /// The value of [`Part::header`].
    pub header: Option<&'a [u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SchemaId {
    Number(i32),
    Guid(u128),
}

impl SchemaId {
    /// It is a zero byte and an id, or the byte 1 and a GUID. Also returns what follows.
    #[inline(always)]
    pub(super) fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        match bytes.split_first()? {
            (0, rest) => rest.split_first_chunk().map(|(id, rest)| (Self::Number(i32::from_be_bytes(*id)), rest)),
            (1, rest) => rest.split_first_chunk().map(|(guid, rest)| (Self::Guid(u128::from_be_bytes(*guid)), rest)),
            _ => None,
        }
    }
}

pub(super) fn start(schema_id: i32) -> Vec<u8> {
    [&[0][..], &schema_id.to_be_bytes()].concat()
}

/// Readers trust a header before a frame, so one that outlived its part would have it misread.
impl Edits {
    /// Sets a key or a value, and keeps the header that names its schema true to it.
    pub fn rewrite(self, record: &Record, encoded: Encoded) -> Self {
        let Encoded { part, bytes, header } = encoded;
        match header {
            HeaderChange::Keep => self.with_part(part, Some(bytes)),
            HeaderChange::Remove => self.replace(record, part, Some(bytes)),
            HeaderChange::Set(id) => self.set_header(part.header(), id).with_part(part, Some(bytes)),
        }
    }

    /// The same for bytes that are not in the part's schema, or for null.
    pub fn replace(self, record: &Record, part: Part, bytes: Option<Vec<u8>>) -> Self {
        let is_stale = bytes.as_deref() != part.of(record) && record.headers().any(|it| it.name == part.header());
        let edits = if is_stale { self.remove_header(part.header()) } else { self };
        edits.with_part(part, bytes)
    }

    fn with_part(self, part: Part, bytes: Option<Vec<u8>>) -> Self {
        match (part, bytes) {
            (Part::Key, Some(key)) => self.key(key),
            (Part::Key, None) => self.clear_key(),
            (Part::Value, Some(value)) => self.value(value),
            (Part::Value, None) => self.clear_value(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum HeaderChange {
    Keep,
    Remove,
    Set(Vec<u8>),
}

//! How a key or a value names its schema in a registry: by a frame around it, or by a header.

use crate::{Edits, Record};

/// A zero byte, the schema's id, and the body.
pub(super) fn split(bytes: &[u8]) -> Option<(i32, &[u8])> {
    let (&[0, ref id @ ..], body) = bytes.split_first_chunk::<5>()? else { return None };
    Some((i32::from_be_bytes(*id), body))
}

pub(super) fn start(schema_id: i32) -> Vec<u8> {
    [&[0][..], &schema_id.to_be_bytes()].concat()
}

/// Readers trust these headers before a frame, so one that outlived its part would have it misread.
impl Edits {
    /// Sets the key, and removes the header that named the old one's schema.
    pub fn rewrite_key(self, record: &Record, key: Option<Vec<u8>>) -> Self {
        let edits = if key.as_deref() == record.key() { self } else { self.without(record, "__key_schema_id") };
        match key {
            Some(key) => edits.key(key),
            None => edits.clear_key(),
        }
    }

    /// The same for a value that has left its schema.
    pub fn rewrite_value(self, record: &Record, value: Option<Vec<u8>>) -> Self {
        let edits = if value.as_deref() == record.value() { self } else { self.without(record, "__value_schema_id") };
        match value {
            Some(value) => edits.value(value),
            None => edits.clear_value(),
        }
    }

    fn without(self, record: &Record, name: &str) -> Self {
        if record.headers().any(|header| header.name == name) { self.remove_header(name) } else { self }
    }
}

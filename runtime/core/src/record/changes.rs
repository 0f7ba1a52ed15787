//! What a list of edits comes to, and how a record looks through it.
//!
//! Changes are kept beside the source record rather than applied to it. Many
//! records can then share one set, and untouched bytes are never copied.

use bytes::Bytes;

use super::{Header, Record, Topic};

/// How a module chose the partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    Number(i32),
    ByHashOf(Bytes),
    Any,
}

pub enum Edit {
    Topic(Topic),
    Place(Placement),
    Timestamp(i64),
    Key(Option<Bytes>),
    Value(Option<Bytes>),
    AddHeader(Bytes, Option<Bytes>),
    RemoveHeader(Bytes),
    /// No module can ask for it.
    ClearHeaders,
}

/// In each field, `None` leaves the source record's part as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub topic: Option<Topic>,
    pub placement: Option<Placement>,
    pub timestamp: Option<i64>,
    pub key: Option<Option<Bytes>>,
    /// The key is the same but for its schema's id, so the record keeps its partition.
    is_key_rewritten: bool,
    pub value: Option<Option<Bytes>>,
    /// Hides the source record's headers of these names.
    removed: Vec<Bytes>,
    /// Hides them all.
    is_cleared: bool,
    /// Follow the source record's headers.
    added: Vec<(Bytes, Option<Bytes>)>,
}

impl Changes {
    pub fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::Topic(topic) => self.topic = Some(topic),
            Edit::Place(placement) => self.placement = Some(placement),
            Edit::Timestamp(timestamp) => self.timestamp = Some(timestamp),
            Edit::Key(key) => (self.key, self.is_key_rewritten) = (Some(key), false),
            Edit::Value(value) => self.value = Some(value),
            Edit::AddHeader(name, value) => self.added.push((name, value)),
            Edit::RemoveHeader(name) => {
                self.added.retain(|(added, _)| *added != name);
                self.removed.push(name);
            }
            Edit::ClearHeaders => (self.is_cleared, self.added) = (true, Vec::new()),
        }
    }

    /// Sets the same key in other bytes.
    pub fn rewrite_key(&mut self, key: Bytes) {
        (self.key, self.is_key_rewritten) = (Some(Some(key)), true);
    }

    /// Whether it has a key of its own, by which it is then placed.
    #[inline]
    pub fn sets_key(&self) -> bool {
        self.key.is_some() && !self.is_key_rewritten
    }

    /// These changes followed by a later module's.
    pub fn then(&self, later: &Self) -> Self {
        let surviving = self.added.iter().filter(|(name, _)| !later.hides(name));
        Self {
            topic: later.topic.as_ref().or(self.topic.as_ref()).cloned(),
            placement: later.placement.as_ref().or(self.placement.as_ref()).cloned(),
            timestamp: later.timestamp.or(self.timestamp),
            key: later.key.as_ref().or(self.key.as_ref()).cloned(),
            is_key_rewritten: !self.sets_key() && !later.sets_key(),
            value: later.value.as_ref().or(self.value.as_ref()).cloned(),
            removed: [&self.removed[..], &later.removed].concat(),
            is_cleared: self.is_cleared || later.is_cleared,
            added: surviving.chain(&later.added).cloned().collect(),
        }
    }

    /// Whether the key, the value or the headers differ from the source record's.
    pub fn touches_content(&self) -> bool {
        self.key.is_some() || self.value.is_some() || self.touches_headers()
    }

    pub fn touches_headers(&self) -> bool {
        self.is_cleared || !self.removed.is_empty() || !self.added.is_empty()
    }

    /// How many bytes its key and value have more than the record's.
    #[inline]
    pub(crate) fn growth_of(&self, record: &Record<'_>) -> isize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len) as isize;
        let key = self.key.as_ref().map_or(0, |key| length(key.as_deref()) - length(record.key()));
        key + self.value.as_ref().map_or(0, |value| length(value.as_deref()) - length(record.value()))
    }

    pub fn memory(&self) -> usize {
        let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        let hashed = match &self.placement {
            Some(Placement::ByHashOf(bytes)) => bytes.len(),
            _ => 0,
        };
        let removed = self.removed.iter().map(|name| size_of_val(name) + name.len());
        let added = self.added.iter().map(|added| size_of_val(added) + added.0.len() + length(&added.1));
        size_of::<Self>()
            + hashed
            + self.key.iter().chain(&self.value).map(length).sum::<usize>()
            + removed.chain(added).sum::<usize>()
    }

    #[inline]
    fn hides(&self, name: &[u8]) -> bool {
        // A module can only name a header as it was shown: with replacement characters.
        let is_removed = || {
            let shown = String::from_utf8_lossy(name);
            self.removed.iter().any(|removed| removed == shown.as_bytes())
        };
        self.is_cleared || (!self.removed.is_empty() && is_removed())
    }
}

impl FromIterator<Edit> for Changes {
    fn from_iter<I: IntoIterator<Item = Edit>>(edits: I) -> Self {
        let mut changes = Self::default();
        for edit in edits {
            changes.apply(edit);
        }
        changes
    }
}

/// A record as it would be written.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub record: Record<'a>,
    pub changes: Option<&'a Changes>,
}

impl<'a> View<'a> {
    pub fn topic(&self) -> Option<&'a Topic> {
        self.changes?.topic.as_ref()
    }

    pub fn placement(&self) -> Option<&'a Placement> {
        self.changes?.placement.as_ref()
    }

    #[inline]
    pub fn timestamp(&self) -> Option<i64> {
        self.changes.and_then(|changes| changes.timestamp).or(self.record.timestamp)
    }

    pub fn key_was_set(&self) -> bool {
        self.changes.is_some_and(Changes::sets_key)
    }

    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.changes.and_then(|changes| changes.key.as_ref()).map_or_else(|| self.record.key(), Option::as_deref)
    }

    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.changes.and_then(|changes| changes.value.as_ref()).map_or_else(|| self.record.value(), Option::as_deref)
    }

    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        self.parts().2
    }

    /// The key, the value and the headers.
    #[inline(always)]
    pub fn parts(&self) -> (Option<&'a [u8]>, Option<&'a [u8]>, impl Iterator<Item = Header<'a>> + use<'a>) {
        let (changes, (key, value, headers)) = (self.changes, self.record.parts());
        let added = changes.map_or(&[][..], |changes| &changes.added);
        (
            changes.and_then(|changes| changes.key.as_ref()).map_or(key, Option::as_deref),
            changes.and_then(|changes| changes.value.as_ref()).map_or(value, Option::as_deref),
            headers
                .filter(move |header| !changes.is_some_and(|changes| changes.hides(header.name)))
                .chain(added.iter().map(|(name, value)| Header { name, value: value.as_deref() })),
        )
    }

    /// The bytes of its key, value and headers, and how many headers it has.
    pub(crate) fn size_and_header_count(&self) -> (usize, usize) {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let (key, value, headers) = self.parts();
        let add = |(bytes, count), header: Header| (bytes + header.name.len() + length(header.value), count + 1);
        headers.fold((length(key) + length(value), 0), add)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::Batch;

    #[test]
    fn a_name_that_is_not_utf8_is_removed_by_the_name_that_was_shown() {
        let mut batch = Batch::sample();
        let headers = [b"a\xff".as_slice(), b"b\xff"].map(|name| Header { name, value: None });
        batch.push(0, None, None, None, headers);
        let changes = Changes::from_iter([Edit::RemoveHeader("a\u{fffd}".into())]);

        let view = View { record: batch.record(0), changes: Some(&changes) };

        assert_eq!(view.headers().collect::<Vec<_>>(), [headers[1]]);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn folded_edits_equal_edits_applied_one_by_one(
            modules in vec(vec((0..5u8, 0..3u8, any::<u8>()), 0..6), 0..4)
        ) {
            let mut headers = vec![(vec![b'a'], vec![0]), (vec![b'b'], vec![1]), (vec![b'a'], vec![2])];
            let mut key = Some(vec![9]);
            let mut batch = Batch::sample();
            batch.push(0, None, key.as_deref(), None, headers.iter().map(|(name, value)| Header { name, value: Some(value) }));

            let mut folded = Changes::default();
            for edits in modules {
                let later = edits.into_iter().map(|(kind, name, byte)| {
                    let name = vec![b'a' + name];
                    match kind {
                        0 => {
                            headers.push((name.clone(), vec![byte]));
                            Edit::AddHeader(name.into(), Some(vec![byte].into()))
                        }
                        1 => {
                            headers.retain(|header| header.0 != name);
                            Edit::RemoveHeader(name.into())
                        }
                        4 => {
                            headers.clear();
                            Edit::ClearHeaders
                        }
                        _ => {
                            key = (kind == 2).then(|| vec![byte]);
                            Edit::Key(key.clone().map(Bytes::from))
                        }
                    }
                });
                folded = folded.then(&later.collect());
            }

            let view = View { record: batch.record(0), changes: Some(&folded) };
            let seen: Vec<_> = view.headers().map(|header| (header.name.to_vec(), header.value.unwrap().to_vec())).collect();
            prop_assert_eq!(seen, headers);
            prop_assert_eq!(view.key(), key.as_deref());
        }
    }
}

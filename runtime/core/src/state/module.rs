//! One module's state for one partition: its map, and the journal of what is not committed.

use std::collections::VecDeque;

use indexmap::IndexSet;

use super::format::{Changelog, Stored};
use crate::Size;
use crate::byte_map::{ByteMap, Entry};

/// A key and its value. A batch with a larger one might not fit its topic.
const LARGEST_ENTRY: Size = Size(512 << 10);

/// One hook's work on one copy of a record. A module's writes come in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Author {
    /// An index into the batch at the hooks.
    pub record: u32,
    pub step: u32,
    pub copy: u32,
}

impl Author {
    pub fn first_of(record: u32) -> Self {
        Self { record, step: 0, copy: 0 }
    }
}

/// One of those that a call is given.
pub(super) struct Message {
    pub author: Author,
    pub offset: i64,
    pub time: i64,
}

pub(super) struct Change {
    /// It is committed once the partition's offset has passed this.
    offset: i64,
    /// `None` removes the key.
    expires: Option<i64>,
    key_length: u32,
    key_and_value: Box<[u8]>,
}

impl Change {
    fn new(offset: i64, key: &[u8], entry: Option<Entry<'_>>) -> Self {
        let key_and_value = [key, entry.map_or(&[], |entry| entry.value)].concat().into();
        Self { offset, expires: entry.map(|entry| entry.expires), key_length: key.len() as u32, key_and_value }
    }

    fn key(&self) -> &[u8] {
        &self.key_and_value[..self.key_length as usize]
    }

    fn entry(&self) -> Option<Entry<'_>> {
        let (key, value) = self.key_and_value.split_at(self.key_length as usize);
        Some(Entry { key, value, expires: self.expires? })
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + self.key_and_value.len()
    }
}

/// A write whose record is still at the hooks.
struct Tentative {
    author: Author,
    change: Change,
    /// What puts the earlier entry back, if there was one.
    undoing: Option<Change>,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("a write to its state is for no message of the call, or is out of their order")]
    NoSuchMessage,
    #[error("an entry of its state is over {LARGEST_ENTRY}")]
    TooLarge,
}

#[derive(Default)]
pub struct ModuleState {
    pub(super) entries: ByteMap,
    pub(super) messages: Vec<Message>,
    tentative: VecDeque<Tentative>,
    journal: VecDeque<Change>,
    pub(super) journal_bytes: usize,
    /// How many of the journal's first changes are in the commit that is under way.
    proposed: usize,
}

/// What a hook can do.
impl ModuleState {
    /// That of each message of the call.
    pub fn times(&self) -> impl Iterator<Item = i64> {
        self.messages.iter().map(|message| message.time)
    }

    /// It may have expired.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<Entry<'_>> {
        self.entries.get(key)
    }

    /// Gives `found` the entry of each key, for as long as it returns true.
    pub fn get_each<'k>(&self, keys: impl IntoIterator<Item = &'k [u8]>, found: impl FnMut(Option<Entry<'_>>) -> bool) {
        self.entries.get_each(keys, found);
    }

    /// No value removes the entry.
    pub fn write(&mut self, message: usize, key: &[u8], value: Option<&[u8]>, expires: i64) -> Result<(), WriteError> {
        let is_in_order = |it: &&Message| self.tentative.back().is_none_or(|last| last.author <= it.author);
        let &Message { author, offset, time } =
            self.messages.get(message).filter(is_in_order).ok_or(WriteError::NoSuchMessage)?;
        if key.len() + value.map_or(0, <[u8]>::len) > LARGEST_ENTRY.0 {
            return Err(WriteError::TooLarge);
        }
        let entry = value.filter(|_| expires > time).map(|value| Entry { key, value, expires });
        self.change(author, Change::new(offset, key, entry));
        Ok(())
    }
}

impl ModuleState {
    pub(super) fn change(&mut self, author: Author, change: Change) {
        let earlier = self.entries.get(change.key());
        if earlier != change.entry() {
            let undoing = earlier.map(|entry| Change::new(change.offset, entry.key, Some(entry)));
            apply(&mut self.entries, change.key(), change.entry());
            self.tentative.push_back(Tentative { author, change, undoing });
        }
    }

    pub(crate) fn has_write_of(&self, author: Author) -> bool {
        self.tentative.binary_search_by_key(&author, |write| write.author).is_ok()
    }

    /// Undoes the writes of this author and of all after it. `taken` gets them, the last first.
    pub(super) fn take_back_into(&mut self, first: Author, mut taken: impl FnMut(Author, Change)) {
        while let Some(Tentative { author, change, undoing }) = self.tentative.pop_back_if(|it| it.author >= first) {
            apply(&mut self.entries, change.key(), undoing.as_ref().and_then(Change::entry));
            taken(author, change);
        }
    }

    pub(crate) fn take_back(&mut self, first: Author) {
        self.take_back_into(first, |_, _| {});
    }

    /// The writes of the records before `end` can no longer be taken back. Returns their size.
    pub(super) fn finalize(&mut self, end: u32, is_stored: bool) -> usize {
        let mut bytes = 0;
        while let Some(Tentative { change, .. }) = self.tentative.pop_front_if(|it| it.author.record < end) {
            bytes += change.memory();
            if is_stored {
                self.journal_bytes += change.memory();
                self.journal.push_back(change);
            }
        }
        bytes
    }

    /// Removes what has expired at `time`, as if the record at `offset` had.
    pub(super) fn sweep(&mut self, time: i64, most_pages: usize, offset: Option<i64>) {
        // A removal could not keep its place among writes that may yet be taken back.
        if !self.tentative.is_empty() {
            return;
        }
        self.entries.sweep(time, most_pages, |key| {
            if let Some(offset) = offset {
                self.journal_bytes += self.journal.push_back_mut(Change::new(offset, key, None)).memory();
            }
        });
    }

    fn changes_before(&self, offset: i64) -> usize {
        self.journal.partition_point(|change| change.offset < offset)
    }

    /// About how much of the journal a commit of this offset would free.
    pub(super) fn bytes_before(&self, offset: i64) -> usize {
        self.journal_bytes / self.journal.len().max(1) * self.changes_before(offset)
    }

    pub(super) fn propose(&mut self, offset: i64) {
        self.proposed = self.changes_before(offset);
    }

    /// Only the last change of each key. Removals come first, so that a restore is never larger than its result.
    pub(super) fn write_proposed(&self, module: &str, changelog: &mut Changelog) {
        let mut keys = IndexSet::with_capacity_and_hasher(self.proposed, foldhash::fast::RandomState::default());
        let mut puts = Vec::new();
        for change in self.journal.range(..self.proposed).rev().filter(|change| keys.insert(change.key())) {
            match change.entry() {
                Some(entry) => puts.push(entry),
                None => changelog.push(&Stored::Removal(module, change.key())),
            }
        }
        for entry in puts.into_iter().rev() {
            changelog.push(&Stored::Put(module, entry));
        }
    }

    pub(super) fn forget_proposed(&mut self) {
        let committed = self.journal.drain(..std::mem::take(&mut self.proposed));
        self.journal_bytes -= committed.map(|change| change.memory()).sum::<usize>();
        self.journal.shrink_to(self.journal.len() * 4);
    }
}

fn apply(entries: &mut ByteMap, key: &[u8], entry: Option<Entry<'_>>) {
    match entry {
        Some(entry) => entries.put(entry),
        None => entries.remove(key),
    }
}

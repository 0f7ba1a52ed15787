//! What the router has said about the keys of one batch. A module's allocator is slow, so no key has an allocation of
//! its own.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::batch::take_bytes;
use crate::scan::is_same;

struct Answer<T> {
    hash: u64,
    key: Range<usize>,
    value: Option<Range<usize>>,
    note: T,
}

/// Each key has a value or none, and a `T`.
#[derive(Default)]
pub struct Answers<T> {
    hasher: RandomState,
    index: HashTable<Answer<T>>,
    bytes: Vec<u8>,
}

impl<T: Copy> Answers<T> {
    pub fn clear(&mut self) {
        self.index.clear();
        self.bytes.clear();
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<(Option<&[u8]>, T)> {
        let found = self.index.find(self.hasher.hash_one(key), |it| is_same(&self.bytes[it.key.clone()], key))?;
        Some((found.value.clone().map(|value| &self.bytes[value]), found.note))
    }

    /// In place of what was known of the key.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>, note: T) {
        let (hash, value) = (self.hasher.hash_one(key), value.map(|value| self.keep(value)));
        match self.index.find_mut(hash, |it| is_same(&self.bytes[it.key.clone()], key)) {
            Some(known) => (known.value, known.note) = (value, note),
            None => {
                let key = self.keep(key);
                self.index.insert_unique(hash, Answer { hash, key, value, note }, |it| it.hash);
            }
        }
    }

    /// Takes packed keys with the router's answer, in which `take_note` reads what stands before each value. What is
    /// known of a key stays.
    pub fn add(&mut self, keys: &[u8], answer: &[u8], take_note: impl Fn(&mut &[u8]) -> Option<T>) {
        let (keys_end, answer_end) = (self.keep(keys).end, self.keep(answer).end);
        let (mut keys, mut answer) = (keys, answer);
        while let (Some(Some(key)), Some(note), Some(value)) =
            (take_bytes(&mut keys), take_note(&mut answer), take_bytes(&mut answer))
        {
            let (hash, key_end, value_end) =
                (self.hasher.hash_one(key), keys_end - keys.len(), answer_end - answer.len());
            let value = value.map(|value| value_end - value.len()..value_end);
            let entry = self.index.entry(hash, |it| is_same(&self.bytes[it.key.clone()], key), |it| it.hash);
            entry.or_insert(Answer { hash, key: key_end - key.len()..key_end, value, note });
        }
    }

    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{pack_keys, put_bytes};

    #[test]
    fn an_answer_that_ends_early_or_comes_late_changes_no_other_key() {
        let (mut answers, mut answer) = (Answers::default(), Vec::new());
        answers.set(b"written first", Some(b"own"), 1);
        [Some(&b"stale"[..]), None, Some(b"")].into_iter().for_each(|value| put_bytes(&mut answer, value));

        answers.add(&pack_keys(["written first", "written firsT", "", "unanswered"]), &answer, |_| Some(2));

        let found = ["written first", "written firsT", "", "unanswered"].map(|key| answers.get(key.as_bytes()));
        assert_eq!(found, [Some((Some(&b"own"[..]), 1)), Some((None, 2)), Some((Some(&b""[..]), 2)), None]);
    }
}

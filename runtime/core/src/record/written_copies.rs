//! The copies of a failed record that were written all the same, which a replay of its dead letter must not repeat.
//!
//! The modules have usually been mended by then, so a copy is known by its topic and by a checksum of its key, its
//! value and the partition that a module gave it.
//! Where that leaves a doubt, the copy is written again: a duplicate is better than a loss.

use std::fmt::Write as _;

use super::{Placement, Topic, View};

/// A dead letter must still fit its topic. The copies that are left out are repeated.
const MOST_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    topic: Topic,
    checksum: u32,
}

impl Fingerprint {
    pub fn of(topic: &Topic, view: &View<'_>) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        for part in [view.key(), view.value()] {
            hasher.update(&part.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
            hasher.update(part.unwrap_or_default());
        }
        match view.placement() {
            Some(Placement::Number(partition)) => hasher.update(&partition.to_be_bytes()),
            Some(Placement::ByHashOf(bytes)) => hasher.update(bytes),
            Some(Placement::Any) | None => {}
        }
        Self { topic: topic.clone(), checksum: hasher.finalize() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WrittenCopies(pub Vec<Fingerprint>);

impl WrittenCopies {
    /// It leaves out what it cannot read.
    pub fn parse(text: &str) -> Self {
        let read = |word: &str| {
            let (topic, checksum) = word.rsplit_once('/')?;
            Some(Fingerprint {
                topic: Topic::destination(topic).ok()?,
                checksum: u32::from_str_radix(checksum, 16).ok()?,
            })
        };
        Self(text[..text.floor_char_boundary(MOST_BYTES)].split(' ').filter_map(read).collect())
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        for Fingerprint { topic, checksum } in &self.0 {
            if text.len() + topic.as_str().len() + "/01234567 ".len() > MOST_BYTES {
                break;
            }
            let _ = write!(text, "{topic}/{checksum:08x} ");
        }
        text.trim_end().to_owned()
    }

    /// Takes out one copy that is like this, and says whether there was one.
    pub fn remove(&mut self, copy: &Fingerprint) -> bool {
        self.0.iter().position(|written| written == copy).map(|index| self.0.remove(index)).is_some()
    }

    /// For each of the copies that the record has now, whether it is among these. `failed` is the topic of the one
    /// that had failed, if it had met every module.
    pub fn find(&self, copies: &[Fingerprint], failed: Option<&Topic>) -> Vec<bool> {
        let mut left = self.clone();
        // Copies that look alike can differ in their headers, so it is all of them or none.
        let count = |all: &[Fingerprint], copy| all.iter().filter(|other| *other == copy).count();
        let is_written = |copy| self.0.contains(copy) && count(&self.0, copy) >= count(copies, copy);
        let mut found: Vec<_> = copies.iter().map(|copy| is_written(copy) && left.remove(copy)).collect();
        // Else the copy that had failed may be among those that seem to have changed.
        let Some(failed) = failed.filter(|_| copies.len() > self.0.len()) else { return found };
        // A topic that has as many as it would get now has them all, even if their content has changed since.
        while let Some(topic) = left.0.first().map(|written| written.topic.clone()) {
            let had = left.0.extract_if(.., |written| written.topic == topic).count();
            let rest: Vec<_> = (0..copies.len()).filter(|&it| !found[it] && copies[it].topic == topic).collect();
            if rest.len() == had && *failed != topic {
                rest.into_iter().for_each(|index| found[index] = true);
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(written: &str, copies: &str, failed: &str) -> Vec<bool> {
        WrittenCopies::parse(written).find(&WrittenCopies::parse(copies).0, failed.parse().ok().as_ref())
    }

    #[test]
    fn a_copy_is_known_by_its_content_or_else_by_a_topic_that_lacks_none() {
        assert_eq!(find("a/1", "a/1 b/1", "typo"), [true, false]);
        assert_eq!(find("a/1", "a/2 b/2", "b"), [true, false]);
        assert_eq!(find("a/1 a/3", "a/1 a/2 a/3", "a"), [true, false, true]);
        assert_eq!(find("a/1 a/1", "a/1 a/1 b/1", "b"), [true, true, false]);
    }

    #[test]
    fn in_doubt_it_is_written_again() {
        assert_eq!(find("a/1", "a/2", "a"), [false]);
        assert_eq!(find("a/1", "a/2", "main"), [false]);
        assert_eq!(find("a/1", "a/1 a/1", "a"), [false; 2]);
        assert_eq!(find("a/1", "a/2 b/2", ""), [false; 2]);
        assert_eq!(find("a/1 a/3", "a/4 a/5 a/6", "main"), [false; 3]);
    }

    #[test]
    fn a_list_that_is_too_long_is_cut_between_two_copies() {
        let all = WrittenCopies(WrittenCopies::parse("orders/ff").0.into_iter().cycle().take(1000).collect());
        assert_eq!(WrittenCopies::parse(&all.encode()).0, all.0[..256]);
    }
}

//! A map of bytes to bytes whose entries can expire, for millions of small ones.
//!
//! Entries lie back to back in pages, so each costs no allocation of its own, and those that expire together are
//! found together. An entry that is replaced stays in its page, dead, until half of the page is.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

pub const NEVER: i64 = i64::MAX;
const DEAD: i64 = i64::MIN;
const PAGE: usize = 1 << u16::BITS;
/// When it expires, and the lengths of its key and its value.
const HEADER: usize = 16;
/// What an entry takes beside its key and value: its header, and about that much of the index.
const OVERHEAD: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub expires: i64,
}

impl Entry<'_> {
    fn stored_size(&self) -> usize {
        HEADER + self.key.len() + self.value.len()
    }

    fn counted_size(&self) -> usize {
        OVERHEAD + self.key.len() + self.value.len()
    }
}

/// It has the key's hash, so that the index grows without a look at the pages.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(Rust, packed(2))]
struct Slot {
    hash: u32,
    page: u32,
    at: u16,
}

struct Page {
    /// It never grows past its first capacity.
    data: Vec<u8>,
    dead_bytes: usize,
    /// No entry in it expires before this.
    earliest: i64,
}

impl Page {
    fn with_capacity(bytes: usize) -> Self {
        Self { data: Vec::with_capacity(bytes), dead_bytes: 0, earliest: NEVER }
    }

    #[inline]
    fn entry(&self, at: usize) -> Entry<'_> {
        let (header, rest) = self.data[at..].split_first_chunk().expect("an entry begins there");
        let header = u128::from_le_bytes(*header);
        let (key, rest) = rest.split_at((header >> 64) as u32 as usize);
        Entry { key, value: &rest[..(header >> 96) as usize], expires: header as i64 }
    }

    fn set_expiry(&mut self, at: usize, expires: i64) {
        self.data[at..][..8].copy_from_slice(&expires.to_le_bytes());
    }
}

#[derive(Default)]
pub struct ByteMap {
    /// Keys come from records, so the hash is secret. Nothing that can be seen depends on it.
    hasher: RandomState,
    index: HashTable<Slot>,
    pages: Vec<Page>,
    unused_pages: Vec<usize>,
    /// The page that takes new entries.
    open: Option<usize>,
    next_to_sweep: usize,
    bytes: usize,
}

fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl ByteMap {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// About the memory that it needs.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    fn find(&self, hash: u32, key: &[u8]) -> Option<Slot> {
        self.index.find(spread(hash), |slot| { slot.hash } == hash && self.entry(*slot).key == key).copied()
    }

    #[inline]
    fn entry(&self, slot: Slot) -> Entry<'_> {
        self.pages[slot.page as usize].entry(slot.at.into())
    }

    /// It may have expired.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<Entry<'_>> {
        self.find(self.hash(key), key).map(|slot| self.entry(slot))
    }

    /// Gives `found` the entry of each key, for as long as it returns true.
    pub fn get_each<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k [u8]>,
        mut found: impl FnMut(Option<Entry<'_>>) -> bool,
    ) {
        const AT_ONCE: usize = 32;
        let mut keys = keys.into_iter().peekable();
        while keys.peek().is_some() {
            let (mut group, mut count) = ([(&[][..], 0, None); AT_ONCE], 0);
            for key in keys.by_ref().take(AT_ONCE) {
                group[count] = (key, self.hash(key), None);
                count += 1;
            }
            let group = &mut group[..count];
            // A large map misses the processor's cache at every step. Taken for many keys at once, the misses overlap.
            for (_, hash, slot) in &mut *group {
                *slot = self.index.iter_hash(spread(*hash)).next().copied();
            }
            let stored = group.iter().filter_map(|(key, _, slot)| slot.map(|slot| (key.len(), slot)));
            std::hint::black_box(stored.fold(0, |sum, (length, slot)| {
                let (data, at) = (&self.pages[slot.page as usize].data, usize::from(slot.at));
                sum ^ data[at] ^ data.get(at + HEADER + length).unwrap_or(&0)
            }));
            if !group.iter().all(|(key, hash, _)| found(self.find(*hash, key).map(|slot| self.entry(slot)))) {
                return;
            }
        }
    }

    /// Its key and value must each be under 4 GiB, and it must not expire before 1970.
    pub fn put(&mut self, entry: Entry<'_>) {
        let hash = self.hash(entry.key);
        if let Some(slot) = self.find(hash, entry.key) {
            if self.entry(slot).value.len() == entry.value.len() {
                let (page, at) = (&mut self.pages[slot.page as usize], usize::from(slot.at));
                page.set_expiry(at, entry.expires);
                page.earliest = page.earliest.min(entry.expires);
                return page.data[at + HEADER + entry.key.len()..][..entry.value.len()].copy_from_slice(entry.value);
            }
            self.kill(slot);
            self.compact(slot.page as usize);
        }
        self.bytes += entry.counted_size();
        self.append(hash, entry);
    }

    pub fn remove(&mut self, key: &[u8]) {
        if let Some(slot) = self.find(self.hash(key), key) {
            self.kill(slot);
            self.compact(slot.page as usize);
        }
    }

    /// Removes the entries that have expired at `time`, from at most this many pages.
    pub fn sweep(&mut self, time: i64, mut most_pages: usize, mut removed: impl FnMut(&[u8])) {
        // Pages that are added on the way hold nothing that has expired.
        let count = self.pages.len();
        for _ in 0..count {
            if most_pages == 0 {
                break;
            }
            self.next_to_sweep = (self.next_to_sweep + 1) % count;
            if self.pages[self.next_to_sweep].earliest <= time {
                self.sweep_page(self.next_to_sweep, time, &mut removed);
                most_pages -= 1;
            }
        }
    }

    /// How many pages these bytes fill.
    pub fn pages_for(bytes: usize) -> usize {
        bytes.div_ceil(PAGE)
    }

    fn sweep_page(&mut self, page: usize, time: i64, removed: &mut impl FnMut(&[u8])) {
        let (mut at, mut earliest) = (0, NEVER);
        while at < self.pages[page].data.len() {
            let entry = self.pages[page].entry(at);
            let size = entry.stored_size();
            if entry.expires > time {
                earliest = earliest.min(entry.expires);
            } else if entry.expires != DEAD {
                removed(entry.key);
                self.kill(Slot { hash: self.hash(entry.key), page: page as u32, at: at as u16 });
            }
            at += size;
        }
        self.pages[page].earliest = earliest;
        self.compact(page);
    }

    fn unlink(&mut self, slot: Slot) {
        if let Ok(found) = self.index.find_entry(spread(slot.hash), |known| *known == slot) {
            found.remove();
        }
    }

    fn kill(&mut self, slot: Slot) {
        let entry = self.entry(slot);
        let (stored, counted) = (entry.stored_size(), entry.counted_size());
        let page = &mut self.pages[slot.page as usize];
        page.set_expiry(slot.at.into(), DEAD);
        page.dead_bytes += stored;
        self.bytes -= counted;
        self.unlink(slot);
    }

    fn append(&mut self, hash: u32, entry: Entry<'_>) {
        let size = entry.stored_size();
        let number = match self.open {
            Some(open) if self.pages[open].data.len() + size <= self.pages[open].data.capacity() => open,
            _ if size > PAGE / 8 => self.add_page(size),
            _ => {
                let number = self.add_page(self.bytes.next_power_of_two().min(PAGE));
                *self.open.insert(number)
            }
        };
        let page = &mut self.pages[number];
        let slot = Slot { hash, page: number as u32, at: page.data.len() as u16 };
        page.data.extend_from_slice(&entry.expires.to_le_bytes());
        page.data.extend_from_slice(&(entry.key.len() as u32).to_le_bytes());
        page.data.extend_from_slice(&(entry.value.len() as u32).to_le_bytes());
        page.data.extend_from_slice(entry.key);
        page.data.extend_from_slice(entry.value);
        page.earliest = page.earliest.min(entry.expires);
        self.index.insert_unique(spread(hash), slot, |slot| spread(slot.hash));
    }

    fn add_page(&mut self, capacity: usize) -> usize {
        let number = self.unused_pages.pop().unwrap_or(self.pages.len());
        match self.pages.get_mut(number) {
            Some(unused) => *unused = Page::with_capacity(capacity),
            None => self.pages.push(Page::with_capacity(capacity)),
        }
        number
    }

    /// Gives a page up if most of it is dead, and moves the rest.
    fn compact(&mut self, number: usize) {
        if self.pages[number].dead_bytes * 2 <= self.pages[number].data.len() {
            return;
        }
        self.open.take_if(|open| *open == number);
        let (page, mut at) = (std::mem::replace(&mut self.pages[number], Page::with_capacity(0)), 0);
        while at < page.data.len() {
            let entry = page.entry(at);
            if entry.expires != DEAD {
                let hash = self.hash(entry.key);
                self.unlink(Slot { hash, page: number as u32, at: at as u16 });
                self.append(hash, entry);
            }
            at += entry.stored_size();
        }
        self.unused_pages.push(number);
        if self.index.len() * 8 < self.index.num_buckets() {
            self.index.shrink_to(self.index.len() * 2, |slot| spread(slot.hash));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn allocated(map: &ByteMap) -> usize {
        map.pages.iter().map(|page| page.data.capacity()).sum::<usize>() + map.index.allocation_size()
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn it_acts_as_a_plain_map_does(
            steps in vec((0..8u8, 0..40u8, prop_oneof![9 => 0..4usize, 2 => 0..9000usize, 1 => Just(PAGE)], 1..60i64), 0..400)
        ) {
            let (mut map, mut model) = (ByteMap::default(), BTreeMap::new());
            for (time, (action, key, length, lifetime)) in (0..).zip(steps) {
                let (key, value) = (vec![key; usize::from(key % 7)], vec![time as u8; length]);
                match action {
                    0 => {
                        map.remove(&key);
                        model.remove(&key);
                    }
                    1 => {
                        let mut removed = Vec::new();
                        map.sweep(time, usize::MAX, |key| removed.push(key.to_vec()));
                        removed.sort();
                        let expired = model.extract_if(.., |_, (_, expires)| *expires <= time).map(|(key, _)| key);
                        prop_assert_eq!(removed, expired.collect::<Vec<_>>());
                    }
                    _ => {
                        map.put(Entry { key: &key, value: &value, expires: time + lifetime });
                        model.insert(key, (value, time + lifetime));
                    }
                }
                let entries = model.iter().map(|(key, (value, expires))| Entry { key, value, expires: *expires });
                prop_assert!(entries.clone().all(|entry| map.get(entry.key) == Some(entry)));
                let (keys, mut all) = ((0..40u8).map(|key| vec![key; usize::from(key % 7)]).collect::<Vec<_>>(), Vec::new());
                map.get_each(keys.iter().map(Vec::as_slice), |entry| {
                    all.push(entry.map(|entry| entry.expires));
                    true
                });
                prop_assert!(all.into_iter().eq(keys.iter().map(|key| model.get(key).map(|(_, expires)| *expires))));
                prop_assert_eq!((map.len(), map.bytes()), (model.len(), entries.map(|it| it.counted_size()).sum()));
            }
        }
    }

    #[test]
    fn what_is_replaced_or_has_expired_gives_its_memory_back() {
        let mut map = ByteMap::default();
        for round in 0..5 {
            for key in 0..20_000_u32 {
                map.put(Entry { key: &key.to_le_bytes(), value: &[0; 50][round..], expires: key.into() });
            }
            assert!(allocated(&map) < 2 * map.bytes(), "{} for {}", allocated(&map), map.bytes());
        }

        map.sweep(19_989, usize::MAX, |_| {});

        assert_eq!(map.len(), 10);
        assert!(allocated(&map) < 3 * PAGE, "{}", allocated(&map));
    }
}

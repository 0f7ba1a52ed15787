//! Chooses a copy's partition.
//!
//! librdkafka's partitioners are not used: they run after the router must know
//! the answer, and treat an empty key as null.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Origin, Placement, View};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Partitioner {
    #[default]
    Preserve,
    Murmur2,
    Crc32,
    RoundRobin,
    LeastBackup,
}

/// A choice that does not yet depend on how many partitions there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// Never wrapped to fit: that would mix partitions.
    Exactly(i32),
    Spread(Spread),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    Hash(u32),
    InTurn,
    LeastBackup,
}

impl Partitioner {
    pub fn choose(self, origin: &Origin, view: &View<'_>) -> Choice {
        let hash = |bytes: Option<&[u8]>| {
            Spread::Hash(match bytes {
                Some(bytes) if self == Self::Crc32 => crc32fast::hash(bytes),
                Some(bytes) => murmur2(bytes) & 0x7fff_ffff,
                None => anywhere(origin, view.record.offset),
            })
        };
        Choice::Spread(match (view.placement(), self, origin.partition) {
            (Some(Placement::Number(number)), ..) => return Choice::Exactly(*number),
            (Some(Placement::ByHashOf(bytes)), ..) => hash(Some(bytes)),
            (Some(Placement::Any), ..) | (None, Self::RoundRobin, _) => Spread::InTurn,
            (None, Self::LeastBackup, _) => Spread::LeastBackup,
            (None, Self::Preserve, Some(source)) if !view.key_was_set() => return Choice::Exactly(source),
            (None, ..) => hash(view.key()),
        })
    }
}

impl Spread {
    /// `turn` is the topic's own counter.
    pub fn among(self, count: u32, turn: &mut u32, backlog: impl Fn(i32) -> usize) -> i32 {
        let count = count.max(1);
        if let Self::Hash(hash) = self {
            return (hash % count) as i32;
        }
        let first = *turn % count;
        *turn = first + 1;
        match self {
            // Starting at the turn spreads the copies when nothing is backed up.
            Self::LeastBackup => {
                (first..count).chain(0..first).min_by_key(|&p| backlog(p as i32)).unwrap_or(first) as i32
            }
            _ => first as i32,
        }
    }
}

/// For a null key. It depends on the record's position alone, so that a replay makes the same
/// choice and keeps the order; runs of records stay together and so fill batches.
fn anywhere(origin: &Origin, offset: i64) -> u32 {
    const RUN: i64 = 64;
    ((offset / RUN) as u32).wrapping_add(origin.partition.unwrap_or(0) as u32)
}

/// MurmurHash2 with the seed of Kafka's Java client.
fn murmur2(bytes: &[u8]) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ bytes.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (word ^ (word >> 24)).wrapping_mul(MIX);
    }
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(MIX);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MIX);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Batch, Changes, Edit};

    /// The partition among 25 for a record of source partition 2.
    fn partition(partitioner: Partitioner, key: Option<&str>, edits: Vec<Edit>) -> i32 {
        let mut batch = Batch::sample();
        batch.push(0, None, key.map(str::as_bytes), None, []);
        let changes = Changes::from_iter(edits);
        match partitioner.choose(batch.origin(), &View { record: batch.record(0), changes: Some(&changes) }) {
            Choice::Exactly(number) => number,
            Choice::Spread(spread) => spread.among(25, &mut 0, |_| 0),
        }
    }

    #[test]
    fn keys_hash_as_in_the_java_client_and_in_librdkafka() {
        assert_eq!(partition(Partitioner::Murmur2, Some("mk-123456"), vec![]), 5);
        assert_eq!(partition(Partitioner::Crc32, Some("mk-123456"), vec![]), 3);
    }

    #[test]
    fn preserve_yields_to_a_key_that_a_module_set_even_to_the_same_bytes() {
        let same_key = Edit::Key(Some("mk-123456".into()));
        assert_eq!(partition(Partitioner::Preserve, Some("mk-123456"), vec![]), 2);
        assert_eq!(partition(Partitioner::Preserve, Some("mk-123456"), vec![same_key]), 5);
    }

    #[test]
    fn partition_by_follows_crc32_and_is_otherwise_murmur2() {
        let by = || vec![Edit::Place(Placement::ByHashOf("mk-123456".into()))];
        assert_eq!(partition(Partitioner::RoundRobin, Some("other"), by()), 5);
        assert_eq!(partition(Partitioner::Crc32, Some("other"), by()), 3);
    }

    #[test]
    fn the_last_placement_wins_and_is_never_wrapped() {
        let edits = vec![Edit::Place(Placement::Any), Edit::Place(Placement::Number(40))];
        assert_eq!(partition(Partitioner::Murmur2, None, edits), 40);
    }

    #[test]
    fn round_robin_takes_turns_and_least_backup_avoids_a_backlog() {
        let mut turn = 0;
        let turns = [(); 4].map(|()| Spread::InTurn.among(3, &mut turn, |_| 0));
        assert_eq!(turns, [0, 1, 2, 0]);
        assert_eq!(Spread::LeastBackup.among(3, &mut turn, |partition| [9, 5, 2][partition as usize]), 2);
    }
}

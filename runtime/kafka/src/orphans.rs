//! Finds partitions that the group has left without an owner.
//!
//! A static member that restarts in the middle of a cooperative rebalance gets its last assignment back, and
//! the group never hands out what it had just given up.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Buf;
use parking_lot::Mutex;
use rdkafka::consumer::Consumer as _;
use router_config::KafkaInput;
use router_core::TopicPartition;

use super::client::Consumer;
use super::{native, properties};

#[derive(Default)]
struct Counts {
    assignments: u64,
    /// How many assignments there had been when every partition was last seen to have an owner.
    cleared: u64,
    /// Looks in a row that have found an orphan.
    findings: u32,
}

pub struct OrphanWatch {
    /// `None` where it cannot happen.
    group: Option<String>,
    counts: Mutex<Counts>,
}

impl OrphanWatch {
    pub fn new(input: &KafkaInput) -> Self {
        let is_exposed = input.joins_group() && properties::instance_id(input).is_some();
        let group = input.group.clone().filter(|_| is_exposed && properties::is_classic_group(input));
        Self { group, counts: Mutex::default() }
    }

    pub fn note_assignment(&self) {
        self.counts.lock().assignments += 1;
    }

    /// It asks every broker, so it does so only from an assignment until the group is whole.
    pub fn look(&self, consumer: &Consumer, partitions: &[TopicPartition]) {
        let Counts { assignments, cleared, .. } = *self.counts.lock();
        let Some(group) = self.group.as_ref().filter(|_| assignments != cleared) else { return };
        let assignments_of_members = native::member_assignments(consumer.client(), group, Duration::from_secs(2));
        let owned = assignments_of_members
            .and_then(|all| all.iter().map(|bytes| read_assignment(bytes)).collect::<Option<Vec<_>>>());
        let counts = &mut *self.counts.lock();
        match owned.map(|owned| partitions.iter().all(|key| owned.iter().any(|assignment| assignment.contains(key)))) {
            Some(true) => (counts.cleared, counts.findings) = (assignments, 0),
            Some(false) => counts.findings += 1,
            None => counts.findings = 0,
        }
    }

    /// True once for each time that the group needs a rebalance which nobody else will start.
    pub fn take_alarm(&self) -> bool {
        let findings = &mut self.counts.lock().findings;
        *findings >= 2 && std::mem::take(findings) > 0
    }
}

/// A member's assignment, in the consumer protocol's encoding. `None` if it is damaged.
fn read_assignment(mut bytes: &[u8]) -> Option<BTreeSet<TopicPartition>> {
    let mut keys = BTreeSet::new();
    // Later versions only append.
    let Ok(_version) = bytes.try_get_i16() else { return bytes.is_empty().then_some(keys) };
    for _ in 0..bytes.try_get_i32().ok()? {
        let length = usize::from(bytes.try_get_u16().ok()?);
        let name = str::from_utf8(bytes.split_off(..length)?).ok()?;
        for _ in 0..bytes.try_get_i32().ok()? {
            keys.insert(TopicPartition { topic: name.parse().ok()?, partition: bytes.try_get_i32().ok()? });
        }
    }
    Some(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_assignment_is_read_and_no_part_of_one_is() {
        let bytes = b"\0\x03\0\0\0\x02\0\x01a\0\0\0\x02\0\0\0\0\0\0\x01\0\0\x02bc\0\0\0\x01\0\0\0\x07";
        let expected = [("a", 0), ("a", 256), ("bc", 7)]
            .map(|(topic, partition)| TopicPartition { topic: topic.parse().unwrap(), partition });

        assert_eq!(read_assignment(&[&bytes[..], b"user data"].concat()), Some(expected.into()));
        assert_eq!(read_assignment(b""), Some(BTreeSet::new()));
        assert!((1..bytes.len()).all(|length| read_assignment(&bytes[..length]).is_none()));
    }
}

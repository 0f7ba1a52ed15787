//! Holds what Kafka has against `docs/guarantees.md`. It shares no logic with the core.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use router_core::{Acknowledgement, Cluster, OnError, Position};

use crate::kafka::{Kafka, Log, MemberId, Stored};
use crate::scenario::{DEAD_LETTERS, DESTINATIONS, Hooks, Kind, START_MS, STATE, Scenario};
use crate::state_log;

/// The promise that was broken, and how.
pub type Violation = String;

/// A source record's partition and offset, and a topic that it is copied to.
type CopyOf = (usize, i64, &'static str);

macro_rules! require {
    ($holds:expr, $($why:tt)*) => {
        if !$holds {
            return Err(format!($($why)*));
        }
    };
}

#[derive(Default)]
pub struct Checker {
    /// The partition and the offset of each copy.
    copies: BTreeMap<CopyOf, Vec<(i32, usize)>>,
    /// The highest offset that each partition has had committed.
    committed: BTreeMap<usize, i64>,
    /// The first thing that happened after which at-least-once delivery may write a record twice.
    pub excuse_for_duplicates: Option<&'static str>,
}

impl Checker {
    pub fn excuse_duplicates(&mut self, why: &'static str) {
        self.excuse_for_duplicates.get_or_insert(why);
    }

    /// Records stay whole, go where the modules said, and meet one version of them.
    pub fn appended(
        &mut self,
        scenario: &Scenario,
        (topic, number): Log,
        index: usize,
        stored: &Stored,
    ) -> Result<(), Violation> {
        if topic == STATE.as_str() {
            require!(stored.transaction.is_some(), "state outside a transaction");
            return Ok(());
        }
        let Stored { partition, offset, .. } = *stored;
        let name = || format!("record {partition}:{offset} in `{topic}`");
        let Some(source) = scenario.record(partition, offset) else { return Err(format!("invented: {}", name())) };
        let kind = Kind::of(&source.value);
        require!(stored.key == source.key && stored.value.as_ref() == Some(&source.value), "altered: {}", name());
        if topic == DEAD_LETTERS {
            require!(kind.fails(), "a needless dead letter: {}", name());
            let claimed: Vec<_> = stored.written.split(' ').filter_map(|copy| Some(copy.split_once('/')?.0)).collect();
            let is_sent = |topic: &&'static str| self.copies.contains_key(&(partition, offset, topic));
            let is_true = claimed == kind.copies() && kind.copies().iter().all(is_sent);
            require!(is_true, "a replay would lose or repeat a copy: {} says {claimed:?} are written", name());
        } else {
            require!(stored.timestamp == Some(source.timestamp), "altered: the timestamp of {}", name());
            require!(kind.copies().contains(&topic) && number as usize == partition, "misrouted: {}", name());
            let is_of_one_version = match stored.versions[..] {
                [first, second] => first == second,
                [] => scenario.hooks != Hooks::Rewriting,
                _ => false,
            };
            require!(is_of_one_version, "two versions: {} is signed by {:?}", name(), stored.versions);
        }
        self.copies.entry((partition, offset, topic)).or_default().push((number, index));
        Ok(())
    }

    /// No cluster hears of another's records. `topic` is as a client names it.
    pub fn reached(scenario: &Scenario, cluster: Cluster, topic: &str) -> Result<(), Violation> {
        let is_at_home = !topic.contains(':') && scenario.destination(topic).0 == cluster;
        require!(is_at_home, "in the wrong cluster: a write to `{topic}` has reached {cluster:?}");
        Ok(())
    }

    /// A delayed record is never early.
    pub fn sent(scenario: &Scenario, source: &Position, now: Duration) -> Result<(), Violation> {
        let Position { partition, offset, .. } = *source;
        let (Some(delay), Some(record)) = (scenario.settings.delay, scenario.record(partition as usize, offset)) else {
            return Ok(());
        };
        let age = now.as_millis() as i64 - (record.timestamp - START_MS).min(record.appears.as_millis() as i64);
        require!(
            age >= delay.as_millis() as i64,
            "early: record {partition}:{offset} leaves after {age} ms of {delay:?}"
        );
        Ok(())
    }

    fn visible<'a>(
        &'a self,
        kafka: &'a Kafka,
        partition: usize,
        offset: i64,
        topic: &'static str,
    ) -> impl Iterator<Item = &'a Stored> {
        let places = self.copies.get(&(partition, offset, topic)).into_iter().flatten();
        places
            .map(move |&(number, index)| &kafka.logs[&(topic, number)][index])
            .filter(|stored| kafka.is_visible(stored))
    }

    /// The coordinator has taken these offsets from a member.
    pub fn offered(&self, kafka: &Kafka, member: MemberId, offsets: &[(usize, i64)]) -> Result<(), Violation> {
        for (partition, offset) in offsets {
            let is_owner = kafka.group.owners.get(partition) == Some(&member);
            require!(
                is_owner,
                "a commit of a partition that was given away: member {member} stored {partition}:{offset}"
            );
        }
        Ok(())
    }

    /// Nothing is lost: every record before a committed offset is written.
    pub fn committed(&mut self, scenario: &Scenario, kafka: &Kafka) -> Result<(), Violation> {
        for (&partition, &offset) in &kafka.group.offsets {
            let before = self.committed.insert(partition, offset).unwrap_or(0);
            require!(offset >= before, "a commit went back: partition {partition} from {before} to {offset}");
            for record in (before..offset).filter_map(|offset| scenario.record(partition, offset)) {
                let kind = Kind::of(&record.value);
                let has_dead_letter = kind.fails() && scenario.settings.on_error != OnError::Discard;
                for topic in kind.copies().iter().chain(has_dead_letter.then_some(&DEAD_LETTERS)) {
                    let is_written = self.visible(kafka, partition, record.offset, topic).next().is_some();
                    require!(
                        is_written,
                        "lost: {partition}:{offset} is committed, and `{topic}` lacks record {}",
                        record.offset
                    );
                }
            }
        }
        let mut with_state = (0..scenario.source.len()).filter(|_| scenario.has_state());
        with_state.try_for_each(|partition| state_log::check(scenario, kafka, partition))
    }

    /// A module hears only of what has really happened.
    pub fn observed(
        &self,
        kafka: &Kafka,
        acknowledgements: &[Acknowledgement],
        commits: &[Position],
    ) -> Result<(), Violation> {
        for acknowledgement in acknowledgements.iter().filter(|it| it.error.is_none()) {
            let Acknowledgement { source, topic, partition, offset, .. } = acknowledgement;
            let log = DESTINATIONS.into_iter().find(|name| *name == topic.unqualified().as_str()).zip(*partition);
            let stored = log.and_then(|log| kafka.logs.get(&log)?.get(usize::try_from((*offset)?).ok()?));
            let is_true = stored.is_some_and(|stored| {
                kafka.is_visible(stored)
                    && (stored.partition, stored.offset) == (source.partition as usize, source.offset)
            });
            require!(is_true, "a false acknowledgement: {acknowledgement:?}");
        }
        for Position { partition, offset, .. } in commits {
            let is_true = self.committed.get(&(*partition as usize)) >= Some(offset);
            require!(is_true, "a false `on-commit`: {partition}:{offset}");
        }
        Ok(())
    }

    /// Order holds, and there are no needless duplicates.
    pub fn finished(&self, scenario: &Scenario, kafka: &Kafka) -> Result<(), Violation> {
        let may_repeat = self.excuse_for_duplicates.is_some() && !scenario.settings.is_transactional();
        let mut seen = BTreeSet::new();
        for (&(topic, _), log) in kafka.logs.iter().filter(|((topic, _), _)| *topic != STATE.as_str()) {
            let mut latest = BTreeMap::new();
            for &Stored { partition, offset, .. } in log.iter().filter(|stored| kafka.is_visible(stored)) {
                if !seen.insert((topic, partition, offset)) {
                    require!(may_repeat, "duplicated: record {partition}:{offset} in `{topic}`");
                } else if topic != DEAD_LETTERS
                    && let Some(earlier) = latest.insert(partition, offset)
                {
                    require!(earlier < offset, "reordered: record {partition}:{offset} follows {earlier} in `{topic}`");
                }
            }
        }
        Ok(())
    }
}

//! What one seed sets out: the job, the records in its source, and what should become of each.

use std::time::Duration;

use router_core::{
    Batching, Cluster, Commits, DeadLetter, OmitValue, OnError, RecordLimits, Reload, Routing, Settings, Size, Topic,
};

use crate::chance::{Chance, Fault};

pub const SOURCE: &str = "source";
/// The output's own topic.
pub const MAIN: &str = "main";
/// The modules declare it, and it can go missing.
pub const SIDE: &str = "side";
/// It exists, and a router first hears of it from a record.
pub const UNSEEN: &str = "unseen";
pub const DEAD_LETTERS: &str = "dead-letters";
pub const DESTINATIONS: [&str; 4] = [MAIN, SIDE, UNSEEN, DEAD_LETTERS];

pub const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(3);

pub fn topic(name: &str) -> Topic {
    name.parse().expect("the simulator's names are valid")
}

/// It is the first byte of a record's value, which is how the modules and the broker know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Keep,
    Discard,
    ToSide,
    ToBoth,
    ToUnseen,
    /// One copy for the main topic, and one for a topic that does not exist.
    ToMissing,
    Error,
    Trap,
    /// One copy for the main topic, whose broker refuses it, and one for the unseen topic.
    Poison,
    /// It is kept, but a bad version traps on it.
    Fragile,
}

impl Kind {
    const ALL: [Self; 10] = {
        use Kind::*;
        [Keep, Discard, ToSide, ToBoth, ToUnseen, ToMissing, Error, Trap, Poison, Fragile]
    };

    pub fn of(value: &[u8]) -> Self {
        Self::ALL[usize::from(value[0])]
    }

    /// The topics that must have a copy of it.
    pub fn copies(self) -> &'static [&'static str] {
        match self {
            Self::Keep | Self::Fragile | Self::ToMissing => &[MAIN],
            Self::Discard | Self::Error | Self::Trap => &[],
            Self::ToSide => &[SIDE],
            Self::ToBoth => &[MAIN, SIDE],
            Self::ToUnseen | Self::Poison => &[UNSEEN],
        }
    }

    pub fn fails(self) -> bool {
        matches!(self, Self::ToMissing | Self::Error | Self::Trap | Self::Poison)
    }
}

pub struct SourceRecord {
    pub offset: i64,
    pub appears: Duration,
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub timestamp: i64,
}

pub struct Scenario {
    pub settings: Settings,
    pub routers: usize,
    /// By partition.
    pub source: Vec<Vec<SourceRecord>>,
    /// A broker refuses a larger batch, which it does not say beforehand.
    pub max_batch_bytes: usize,
    /// When the faults stop.
    pub calm: Duration,
    /// The side topic stays missing until the partitions that do not write to it are finished.
    pub tests_isolation: bool,
    /// A router that follows another in its place has the same transactional id.
    pub has_instance_ids: bool,
}

impl Scenario {
    /// Even seeds are at least once, and odd ones exactly once.
    pub fn new(seed: u64, chance: &mut Chance) -> Self {
        let calm = chance.millis(1000, 5000);
        let tests_isolation = chance.has(Fault::DestinationMissing) && chance.rng.bool();
        let mut kinds = vec![Kind::Keep; 8];
        kinds.extend(Kind::ALL.into_iter().filter(|&kind| kind != Kind::Poison && chance.rng.bool()));
        kinds.extend(chance.has(Fault::RejectedRecord).then_some(Kind::Poison));
        let mut source = Vec::new();
        for partition in 0..chance.rng.usize(1..=4) {
            let mut kinds = kinds.clone();
            kinds.retain(|kind| !(tests_isolation && partition == 0 && kind.copies().contains(&SIDE)));
            source.push(records(chance, &kinds, calm));
        }
        Self {
            settings: settings(seed % 2 == 1, chance),
            routers: chance.rng.usize(1..=3),
            source,
            max_batch_bytes: if chance.has(Fault::OversizedBatch) { 200 } else { usize::MAX },
            calm,
            tests_isolation,
            has_instance_ids: chance.rng.bool(),
        }
    }

    pub fn end(&self, partition: usize) -> i64 {
        self.source[partition].last().map_or(0, |record| record.offset + 1)
    }

    pub fn record(&self, partition: usize, offset: i64) -> Option<&SourceRecord> {
        let records = self.source.get(partition)?;
        Some(&records[records.binary_search_by_key(&offset, |record| record.offset).ok()?])
    }
}

fn records(chance: &mut Chance, kinds: &[Kind], calm: Duration) -> Vec<SourceRecord> {
    let most = chance.pick(&[10, 40, 40, 150]);
    let count = chance.rng.u32(1..=most);
    let (mut offset, mut appears, mut records) = (0, Duration::ZERO, Vec::new());
    for index in 0..count {
        // Records come in bursts, and compaction has left holes between them.
        if chance.rng.u32(..4) == 0 {
            appears = (calm + Duration::from_millis(500)) * index / count;
            offset += chance.rng.i64(0..3);
        }
        let mut value = vec![chance.pick(kinds) as u8];
        value.extend((0..chance.rng.usize(..60)).map(|_| chance.rng.u8(..)));
        let key = chance.rng.bool().then(|| vec![chance.rng.u8(..)]);
        records.push(SourceRecord { offset, appears, key, value, timestamp: chance.rng.i64(1..1 << 40) });
        offset += 1;
    }
    records
}

fn settings(is_exactly_once: bool, chance: &mut Chance) -> Settings {
    // A bad version that outlived its probation would fail records, as configured.
    let probation = if chance.has(Fault::BadVersion) { u64::MAX / 2 } else { chance.pick(&[0, 5, 50]) };
    let batching = Batching { linger: chance.millis(0, 10), records: chance.pick(&[1, 3, 10, 1000]), bytes: 900_000 };
    Settings {
        routing: Routing { topic: Some(topic(MAIN)), needs_topic: true, ..Routing::default() },
        on_error: chance.pick(&[OnError::DeadLetter, OnError::DeadLetter, OnError::Discard, OnError::Stop]),
        dead_letter: Some(DeadLetter {
            topic: topic(DEAD_LETTERS),
            cluster: Cluster::Output,
            omit_value: OmitValue::Never,
        }),
        reload: Reload { probation, ..Reload::default() },
        drain_timeout: chance.millis(500, 3000),
        record_limits: RecordLimits { copies: 10, record_size: Size(1 << 20) },
        topic_limit: 1000,
        commits: if is_exactly_once {
            Commits::Transactions { timeout: TRANSACTION_TIMEOUT }
        } else {
            Commits::Offsets
        },
        commit_interval: chance.millis(20, 500),
        renews_offsets: false,
        memory: chance.pick(&[16 << 10, 64 << 10, 1 << 20]),
        max_bytes_in_flight: chance.pick(&[200, 1 << 20]),
        output: Some(batching),
        dead_letter_output: None,
    }
}

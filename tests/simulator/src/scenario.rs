//! What one seed sets out: the job, the records in its source, and what should become of each.

use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

use router_core::{
    Batching, Cluster, Commits, DeadLetter, Forwarding, OmitValue, OnError, OutputTopic, RecordLimits, Reload, Routing,
    Settings, Size, StateSettings, Topic, state_topic,
};
use router_records::Codec;

use crate::chance::{Chance, Fault};

pub const SOURCE: &str = "source";
/// The output's own topic.
pub const MAIN: &str = "main";
/// The modules declare it, and it can go missing. If it is in a second cluster, all of that goes down in its place.
pub const SIDE: &str = "side";
/// The name of that cluster's output.
pub const AWAY: &str = "away";
/// It exists, and a router first hears of it from a record.
pub const UNSEEN: &str = "unseen";
pub const DEAD_LETTERS: &str = "dead-letters";
pub const DESTINATIONS: [&str; 4] = [MAIN, SIDE, UNSEEN, DEAD_LETTERS];

pub const GROUP: &str = "group";
pub static STATE: LazyLock<Topic> = LazyLock::new(|| state_topic(GROUP, &topic(SOURCE)));

/// When a run begins, since 1970.
pub const START_MS: i64 = 1 << 40;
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
    /// It is kept, and the main topic's broker refuses it.
    Refused,
}

/// What the modules of a run do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hooks {
    /// They route each record by its kind, and sign its copies.
    Rewriting,
    /// They keep or discard, so a batch can be forwarded after it was inflated.
    Filtering,
    /// None sees a record, so a batch can stay sealed.
    Blind,
}

/// The partition and the offset of a source record, which follow its kind in its value.
pub fn origin_of(value: &[u8]) -> (usize, i64) {
    (value[1].into(), u16::from_be_bytes([value[2], value[3]]).into())
}

impl Kind {
    const ALL: [Self; 11] = {
        use Kind::*;
        [Keep, Discard, ToSide, ToBoth, ToUnseen, ToMissing, Error, Trap, Poison, Fragile, Refused]
    };

    pub fn of(value: &[u8]) -> Self {
        Self::ALL[usize::from(value[0])]
    }

    /// The topics that must have a copy of it.
    pub fn copies(self) -> &'static [&'static str] {
        match self {
            Self::Keep | Self::Fragile | Self::ToMissing => &[MAIN],
            Self::Discard | Self::Error | Self::Trap | Self::Refused => &[],
            Self::ToSide => &[SIDE],
            Self::ToBoth => &[MAIN, SIDE],
            Self::ToUnseen | Self::Poison => &[UNSEEN],
        }
    }

    pub fn fails(self) -> bool {
        matches!(self, Self::ToMissing | Self::Error | Self::Trap) || self.is_refused()
    }

    /// Whether the counter's write for it stands.
    pub fn is_counted(self) -> bool {
        !matches!(self, Self::Error | Self::Trap)
    }

    pub fn is_refused(self) -> bool {
        matches!(self, Self::Poison | Self::Refused)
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
    /// Each router has it for itself.
    pub max_rate: Option<NonZeroU32>,
    /// If not, a model of librdkafka serves the ports.
    pub uses_own_client: bool,
    pub hooks: Hooks,
    /// The most bytes that a value has.
    pub longest_value: usize,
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
    /// Each four seeds in a row have both delivery modes on both data paths.
    pub fn new(seed: u64, chance: &mut Chance) -> Self {
        let calm = chance.millis(1000, 5000);
        let uses_own_client = seed % 4 >= 2;
        let choices = [Hooks::Rewriting, Hooks::Rewriting, Hooks::Filtering, Hooks::Blind];
        let hooks = if uses_own_client { chance.pick(&choices) } else { Hooks::Rewriting };
        // Only a large batch is forwarded.
        let longest_value = if hooks == Hooks::Rewriting { 60 } else { 2000 };
        let tests_isolation = chance.has(Fault::DestinationMissing) && chance.rng.bool();
        let mut kinds = vec![Kind::Keep; 8];
        kinds.extend(Kind::ALL.into_iter().filter(|&kind| !kind.is_refused() && chance.rng.bool()));
        kinds.retain(|&kind| {
            hooks == Hooks::Rewriting || kind == Kind::Keep || (hooks, kind) == (Hooks::Filtering, Kind::Discard)
        });
        let refused = if hooks == Hooks::Rewriting { Kind::Poison } else { Kind::Refused };
        kinds.extend(chance.has(Fault::RejectedRecord).then_some(refused));
        let mut source = Vec::new();
        for partition in 0..chance.rng.usize(1..=4) {
            let mut kinds = kinds.clone();
            kinds.retain(|kind| !(tests_isolation && partition == 0 && kind.copies().contains(&SIDE)));
            source.push(records(partition, &kinds, longest_value, calm, chance));
        }
        let has_state = (seed / 4).is_multiple_of(3) && hooks != Hooks::Blind;
        let mut settings = settings(seed % 2 == 1, has_state, uses_own_client, chance);
        // The others flow only while the waiting partitions' whole batches leave them room.
        if tests_isolation && uses_own_client {
            settings.memory = settings.memory.max(32 << 10);
        }
        if !settings.is_transactional() && hooks == Hooks::Rewriting && chance.rng.bool() {
            settings.routing.named.push(Routing { name: Some(AWAY.to_owned()), ..Routing::default() });
            settings.named_outputs.extend(settings.output);
        }
        Self {
            settings,
            uses_own_client,
            hooks,
            longest_value,
            routers: chance.rng.usize(1..=3),
            source,
            max_batch_bytes: if chance.has(Fault::OversizedBatch) { longest_value * 10 / 3 } else { usize::MAX },
            calm,
            tests_isolation,
            has_instance_ids: chance.rng.bool(),
            max_rate: NonZeroU32::new(chance.rng.u32(100..1000)).filter(|_| chance.rng.u32(..10) == 0),
        }
    }

    pub fn has_second_cluster(&self) -> bool {
        !self.settings.named_outputs.is_empty()
    }

    /// Where a topic is, and what the modules call it.
    pub fn destination(&self, name: &str) -> (Cluster, Topic) {
        match self.has_second_cluster() && name == SIDE {
            true => (Cluster::Named(0), topic(name).qualified(Some(AWAY))),
            false => (Cluster::Output, topic(name)),
        }
    }

    pub fn has_state(&self) -> bool {
        self.settings.state.is_some()
    }

    /// What the counter must be at this offset.
    pub fn count_before(&self, partition: usize, offset: i64) -> u32 {
        let before = self.source[partition].iter().take_while(|record| record.offset < offset);
        before.filter(|record| Kind::of(&record.value).is_counted()).count() as u32
    }

    pub fn end(&self, partition: usize) -> i64 {
        self.source[partition].last().map_or(0, |record| record.offset + 1)
    }

    pub fn record(&self, partition: usize, offset: i64) -> Option<&SourceRecord> {
        let records = self.source.get(partition)?;
        Some(&records[records.binary_search_by_key(&offset, |record| record.offset).ok()?])
    }
}

fn records(
    partition: usize,
    kinds: &[Kind],
    longest_value: usize,
    calm: Duration,
    chance: &mut Chance,
) -> Vec<SourceRecord> {
    let most = chance.pick(&[10, 40, 40, 150]);
    let count = chance.rng.u32(1..=most);
    let (mut offset, mut appears, mut records) = (0, Duration::ZERO, Vec::new());
    for index in 0..count {
        // Records come in bursts, and compaction has left holes between them.
        if chance.rng.u32(..4) == 0 {
            appears = (calm + Duration::from_millis(500)) * index / count;
            offset += chance.rng.i64(0..3);
        }
        let mut value = [[chance.pick(kinds) as u8, partition as u8], (offset as u16).to_be_bytes()].concat();
        value.resize(chance.rng.usize(value.len()..=longest_value), 0);
        chance.rng.fill(&mut value[4..]);
        let key = chance.rng.bool().then(|| vec![chance.rng.u8(..)]);
        let is_old = chance.has(Fault::ProducerExpires) && chance.rng.bool();
        // Most are stamped at about their arrival, and a few by a clock that is far ahead. Before the start is old.
        let ahead = if chance.rng.u32(..20) == 0 { 3_600_000 } else { chance.rng.i64(-500..500) };
        let timestamp = if is_old {
            chance.rng.i64(1..START_MS / 2)
        } else {
            START_MS + (appears.as_millis() as i64 + ahead).max(0)
        };
        records.push(SourceRecord { offset, appears, key, value, timestamp });
        offset += 1;
    }
    records
}

fn settings(is_exactly_once: bool, has_state: bool, uses_own_client: bool, chance: &mut Chance) -> Settings {
    // A bad version that outlived its probation would fail records, as configured.
    let probation = if chance.has(Fault::BadVersion) { u64::MAX / 2 } else { chance.pick(&[0, 5, 50]) };
    let (in_flight, forwarding) = match uses_own_client {
        true => (chance.pick(&[2, 5, 5]), chance.pick(&[Forwarding::Of(Codec::None), Forwarding::OfAnyCodec])),
        false => (1, Forwarding::Never),
    };
    let (linger, records) = (chance.millis(0, 10), chance.pick(&[1, 3, 10, 1000]));
    let batching = Batching {
        linger,
        records,
        bytes: 900_000,
        enough_bytes: 10_000,
        in_flight,
        forwarding,
        seals: uses_own_client,
    };
    Settings {
        delay: (chance.rng.u32(..6) == 0).then(|| chance.millis(1, 2000)),
        max_rate: None,
        tracer: None,
        state: has_state.then(|| StateSettings::new(Some(GROUP.to_owned()), Size(1 << 20))),
        routing: Routing { topic: Some(OutputTopic::Fixed(topic(MAIN))), needs_topic: true, ..Routing::default() },
        on_error: chance.pick(&[OnError::DeadLetter, OnError::DeadLetter, OnError::Discard, OnError::Stop]),
        dead_letter: Some(DeadLetter {
            topic: topic(DEAD_LETTERS),
            cluster: Cluster::Output,
            omit_value: OmitValue::Never,
            group: None,
        }),
        reload: Reload { probation, ..Reload::default() },
        longest_sleep: Duration::from_millis(1250),
        drain_timeout: chance.millis(500, 3000),
        record_limits: RecordLimits { copies: 10, record_size: Size(1 << 20) },
        batch_limit: Size(1 << 20),
        topic_limit: 1000,
        commits: match (is_exactly_once, has_state) {
            (true, _) => Commits::Transactions { timeout: TRANSACTION_TIMEOUT },
            (false, true) => Commits::OffsetsAndState { timeout: TRANSACTION_TIMEOUT },
            (false, false) => Commits::Offsets,
        },
        commit_interval: chance.millis(20, 500),
        renews_offsets: false,
        memory: chance.pick(&[16 << 10, 64 << 10, 1 << 20]),
        max_bytes_in_flight: chance.pick(&[200, 1 << 20]),
        output: Some(batching),
        dead_letter_output: None,
        named_outputs: Vec::new(),
    }
}

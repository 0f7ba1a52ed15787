//! The parts of a job that the rules depend on: what is read, how it is written, and how modules are replaced.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use router_records::{Codec, RecordBatch};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{MaxRate, OmitValue, OnError, Patterns, Routing, Size, StateSettings, Topic, Tracer};

/// All that one worker needs to know of its job.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `input.kafka.delay`.
    pub delay: Option<Duration>,
    /// All the workers of a job share it.
    pub max_rate: Option<Arc<MaxRate>>,
    /// `Some` if a module has state. If that has a group, `commits` must be in transactions.
    pub state: Option<Arc<StateSettings>>,
    /// `Some` if records are traced.
    pub tracer: Option<Arc<dyn Tracer>>,
    pub routing: Routing,
    pub on_error: OnError,
    pub dead_letter: Option<DeadLetter>,
    pub reload: Reload,
    pub drain_timeout: Duration,
    /// For a worker that has nothing to do.
    pub longest_sleep: Duration,
    pub record_limits: RecordLimits,
    /// `limits.batch_size`.
    pub batch_limit: Size,
    /// `limits.topics`.
    pub topic_limit: usize,
    pub commits: Commits,
    pub commit_interval: Duration,
    /// Kafka expires each offset of a group without members, so such offsets are committed again though unmoved.
    pub renews_offsets: bool,
    /// The bytes that it may hold for records that have not settled.
    pub memory: usize,
    /// The bytes of batches that may be in flight at once, of which a client holds its own copy.
    pub max_bytes_in_flight: usize,
    /// `None` if the output is a stream.
    pub output: Option<Batching>,
    /// `Some` if dead letters have a producer of their own, on the input's cluster.
    pub dead_letter_output: Option<Batching>,
    /// By `Cluster::Named`. It is empty if the output is a stream.
    pub named_outputs: Vec<Batching>,
}

impl Settings {
    /// Whether the copies are written in transactions.
    pub fn is_transactional(&self) -> bool {
        matches!(self.commits, Commits::Transactions { .. })
    }

    /// `Some` if the offsets are committed in transactions, with or without the copies.
    pub fn transaction_timeout(&self) -> Option<Duration> {
        match self.commits {
            Commits::OffsetsAndState { timeout } | Commits::Transactions { timeout } => Some(timeout),
            Commits::Never | Commits::CheckOnly | Commits::Offsets => None,
        }
    }

    pub fn commits_in_transactions(&self) -> bool {
        self.transaction_timeout().is_some()
    }

    /// Whether records wait for their time before they meet the hooks.
    pub fn holds_records(&self) -> bool {
        self.delay.is_some() || self.max_rate.is_some()
    }

    /// Whether records that were read but not routed will be read again by the next run.
    pub fn can_replay(&self) -> bool {
        self.commits != Commits::Never
    }

    /// Whose producer writes the dead letters.
    pub fn dead_letter_cluster(&self) -> Cluster {
        if self.dead_letter_output.is_some() { Cluster::Input } else { Cluster::Output }
    }

    /// The batches that some output could take as they are stored.
    pub fn forwarding(&self) -> Forwarding {
        let own = self.output.map_or(Forwarding::Never, |output| output.forwarding);
        if self.named_outputs.iter().all(|named| named.forwarding == own) { own } else { Forwarding::OfAnyCodec }
    }

    pub fn batching(&self, cluster: Cluster) -> Option<Batching> {
        match cluster {
            Cluster::Input => self.dead_letter_output,
            Cluster::Output => self.output,
            Cluster::Named(index) => self.named_outputs.get(usize::from(index)).copied(),
        }
    }
}

/// What is done with the offsets that a worker has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commits {
    /// The input has no offsets.
    Never,
    /// There is no group to store them in, but the topics are checked as for a commit.
    CheckOnly,
    /// They are stored once the copies are written: at least once.
    Offsets,
    /// The same, in one transaction with the modules' state.
    OffsetsAndState { timeout: Duration },
    /// They are stored in one transaction with the copies and any state: exactly once.
    Transactions { timeout: Duration },
}

/// How copies are gathered into batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batching {
    pub linger: Duration,
    pub records: usize,
    pub bytes: usize,
    /// A batch of this size waits for no more.
    pub enough_bytes: usize,
    /// How many batches a destination may have unanswered.
    pub in_flight: usize,
    pub forwarding: Forwarding,
    /// Whether such a batch may go without being inflated.
    pub seals: bool,
}

/// Which source batches an output takes as they are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forwarding {
    Never,
    Of(Codec),
    /// Every copy keeps the codec of its source.
    OfAnyCodec,
}

impl Forwarding {
    pub fn takes(self, batch: &RecordBatch) -> bool {
        (self == Self::OfAnyCodec || self == Self::Of(batch.codec())) && batch.is_forwardable()
    }

    pub fn may_merge(self, first: Option<Codec>, second: Option<Codec>) -> bool {
        self != Self::OfAnyCodec || first == second
    }
}

/// What one hook may make of one record.
#[derive(Clone, Copy, Debug)]
pub struct RecordLimits {
    pub copies: u32,
    pub record_size: Size,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    Topics(Vec<Topic>),
    Pattern(Patterns),
    Partitions(Vec<PartitionSpec>),
}

impl Selection {
    /// The topics that it names, which a pattern does not.
    pub fn topics(&self) -> Vec<Topic> {
        match self {
            Self::Topics(topics) => topics.clone(),
            Self::Pattern(_) => Vec::new(),
            Self::Partitions(specs) => {
                specs.iter().map(|spec| spec.topic.clone()).collect::<BTreeSet<_>>().into_iter().collect()
            }
        }
    }

    /// The same topics, of which any may be missing.
    pub fn as_pattern(&self) -> Self {
        match self {
            Self::Pattern(_) => self.clone(),
            named => {
                let escaped: Vec<_> = named.names().iter().map(|name| name.replace('.', r"\.")).collect();
                Patterns::try_from(escaped).map_or_else(|_| self.clone(), Self::Pattern)
            }
        }
    }

    /// The topics, or the pattern.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Pattern(pattern) => vec![pattern.to_string()],
            named => named.topics().into_iter().map(String::from).collect(),
        }
    }

    pub fn includes(&self, topic: &Topic) -> bool {
        match self {
            Self::Topics(topics) => topics.contains(topic),
            Self::Pattern(_) if topic.as_str().starts_with("__") || topic.holds_state() => false,
            Self::Pattern(pattern) => pattern.matches(topic.as_str()),
            Self::Partitions(partitions) => partitions.iter().any(|partition| partition.topic == *topic),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct PartitionSpec {
    pub topic: Topic,
    pub partition: i32,
    pub offset: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeadLetter {
    pub topic: Topic,
    /// `Input` only if the input is Kafka.
    pub cluster: Cluster,
    pub omit_value: OmitValue,
    /// That of the job, by which its letters are told from those of others.
    pub group: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cluster {
    Input,
    Output,
    /// One of `outputs`, by its place among them.
    Named(u8),
}

impl Cluster {
    pub const MOST_NAMED: usize = 15;
    pub(crate) const COUNT: usize = 2 + Self::MOST_NAMED;

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.output_index().map_or(0, |index| 1 + index)
    }

    /// Its place among the outputs, of which the one without a name is the first.
    #[inline]
    pub fn output_index(self) -> Option<usize> {
        match self {
            Self::Input => None,
            Self::Output => Some(0),
            Self::Named(index) => Some(1 + usize::from(index)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    #[default]
    AtLeastOnce,
    ExactlyOnce,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reload {
    /// Reloads when a file changes.
    pub watch: bool,
    /// For this many records a new version can be rolled back; 0 is off.
    pub probation: u64,
    /// On probation, the share of records that may fail where the old version passes; 1 lets every error through.
    #[schemars(range(min = 0, max = 1))]
    pub max_error_rate: f64,
}

impl Reload {
    pub fn counts_errors(&self) -> bool {
        self.max_error_rate < 1.0
    }
}

impl Default for Reload {
    fn default() -> Self {
        Self { watch: true, probation: 1000, max_error_rate: 0.5 }
    }
}

//! All that a worker can hear, and all that it can ask for.
//!
//! There are six ports, each with its events and its requests. Whoever drives a worker must carry out every
//! request of a step before it gathers the next events, and must never wait for the network while it does.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::{Batch, Cluster, EncodedBatch, Position, Problem, Restoration, Run, Topic, TopicPartition};

pub enum Event {
    Read(ReadEvent),
    Group(GroupEvent),
    Write(WriteEvent),
    Commit(CommitEvent),
    Metadata(MetadataEvent),
    /// A restoration that is complete, or why one never will be.
    Restored(Result<Restoration, Problem>),
    /// An operator has the worker route nothing for now, or go on. It keeps its partitions, and finishes its writes.
    Paused(bool),
    /// A signal, or another worker, ends the run.
    Stop,
}

pub enum Request {
    Read(ReadRequest),
    Group(GroupRequest),
    Write(WriteRequest),
    Commit(CommitRequest),
    Metadata(MetadataRequest),
    /// Each is given the committed records of its log, up to where that ends now with its open transactions. One that
    /// is no longer wanted needs no answer.
    Restore(Vec<Restoration>),
}

pub enum ReadRequest {
    /// It has one answer, `Fetched`, which comes when there is something to give. The fields are hints.
    Fetch {
        max_bytes: usize,
        prefetch: Prefetch,
    },
    Pause(TopicPartition),
    /// Goes on after the last record that was fetched.
    Resume(TopicPartition),
    /// No record before these offsets will be needed again.
    Progress(Vec<Position>),
    /// Brings the end of the input forward to now.
    Stop,
}

pub enum ReadEvent {
    Fetched(Vec<(TopicPartition, Fetched)>),
    /// These partitions have records up to here, fetched or not. Only a delay needs to know.
    Grown(Vec<Position>),
    Ended,
    /// What was fetched before it is good.
    Failed(Problem),
    Status(InputStatus),
}

pub enum Fetched {
    Records(Batch),
    /// Batches as their broker stored them, without markers and aborted transactions.
    Encoded(Vec<EncodedBatch>),
    /// The partition has no more records before this offset.
    Reached(i64),
    /// The partition's log has begun anew, and reading goes on at this lower offset.
    Restarted(i64),
}

impl Fetched {
    pub(crate) fn memory(&self) -> usize {
        match self {
            Self::Records(batch) => batch.memory(),
            Self::Encoded(batches) => batches.iter().map(EncodedBatch::memory).sum(),
            Self::Reached(_) | Self::Restarted(_) => 0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputStatus {
    /// Why the input cannot make progress, if it cannot.
    pub trouble: Option<String>,
    /// The group has yet to answer for the first time.
    pub is_joining: bool,
    /// Leaving now could leave a member behind, whom the next router must wait out.
    pub must_finish_joining: bool,
}

pub enum GroupEvent {
    Assigned(Vec<AssignedPartition>),
    /// The group waits for `Release`, so the worker can finish and commit these first.
    Revoked(Vec<TopicPartition>),
    /// These may have another owner already. It also ends a revocation that was waiting for `Release`.
    Lost(Vec<TopicPartition>),
    Failed(Problem),
}

pub struct AssignedPartition {
    pub partition: TopicPartition,
    /// Where reading begins, if that is known.
    pub start: Option<i64>,
    pub committed: Option<i64>,
}

pub enum GroupRequest {
    /// Hands over the partitions of the last `Revoked`.
    Release,
    /// The worker has forgotten every partition. Release what is revoked, and assign the rest again at the
    /// group's offsets.
    Rewind,
}

/// Where a batch of copies goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Destination {
    /// An output without topics, which takes every copy in one order.
    Stream,
    Partition {
        cluster: Cluster,
        partition: i32,
        topic: Topic,
    },
}

pub enum WriteRequest {
    /// The runs must travel as one batch. A destination's batches are written and answered in order.
    Produce { destination: Destination, runs: Vec<Run> },
    /// Nothing is outstanding for this topic, and no more is expected.
    Forget(Cluster, Topic),
}

impl WriteRequest {
    pub fn cluster(&self) -> Cluster {
        match self {
            Self::Produce { destination, .. } => destination.topic().map_or(Cluster::Output, |(cluster, _)| cluster),
            Self::Forget(cluster, _) => *cluster,
        }
    }

    /// For the client of a named output, which knows its topics by their own names.
    pub fn unqualified(mut self) -> Self {
        if let Self::Produce { destination: Destination::Partition { topic, .. }, .. } | Self::Forget(_, topic) =
            &mut self
        {
            *topic = topic.unqualified();
        }
        self
    }
}

impl Event {
    /// For what that client answers.
    pub fn qualify(&mut self, output: &str) {
        match self {
            Self::Write(WriteEvent::Produced { destination: Destination::Partition { topic, .. }, .. }) => {
                *topic = topic.qualified(Some(output));
            }
            Self::Write(WriteEvent::Failed(problem)) => *problem = problem.clone().in_output(Some(output)),
            _ => {}
        }
    }
}

pub enum WriteEvent {
    /// The receipts cover the first copies of the oldest batch. If some are left, for `error` if there is one, then
    /// neither they nor any later batch for the destination will be written, and those have no answer of their own.
    Produced { destination: Destination, receipts: Vec<Receipt>, error: Option<ProduceError> },
    /// The reader has gone, as `head` does.
    Closed,
    /// Nothing more can be written.
    Failed(Problem),
    /// The last error of the connection to a cluster, which may explain a batch that has no answer.
    Trouble(Cluster, Option<String>),
    /// A quota holds writes to a cluster back until then.
    Throttled(Cluster, Instant),
    /// How far away a cluster is.
    RoundTrip(Cluster, Duration),
}

/// What the output says about copies that it wrote next to each other.
#[derive(Clone, Copy, Debug, Default)]
pub struct Receipt {
    pub count: usize,
    /// That of the first copy.
    pub offset: Option<i64>,
    /// Given by a stream that chooses partitions itself.
    pub partition: Option<i32>,
    /// The broker's time, where it replaces every timestamp.
    pub log_append_time: Option<i64>,
    /// The timestamp that was given to copies which had none.
    pub default_timestamp: Option<i64>,
}

#[derive(Clone, Debug)]
pub enum ProduceError {
    Rejected(Rejection),
    /// No fault of the copies. A time-out gives no reason.
    Outage(Option<String>),
    /// Something else has failed the transaction that they were in.
    TransactionFailed,
}

impl ProduceError {
    pub fn spoils_transaction(&self) -> bool {
        !matches!(self, Self::Rejected(Rejection { spares_transaction: true, .. }))
    }
}

/// The broker refuses a batch for one or more of its copies.
#[derive(Clone, Debug, Default)]
pub struct Rejection {
    pub why: String,
    pub too_large: bool,
    /// The index of each bad copy with its own reason, if the broker names them.
    pub culprits: BTreeMap<usize, String>,
    /// Kafka lets the transaction go on, but librdkafka does not.
    pub spares_transaction: bool,
}

/// A member of a group, in one of its generations. The coordinator takes offsets only from a current one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Generation {
    pub member_id: String,
    pub generation_id: i32,
}

/// Each but `Begin` has one answer, the event of the same name or `Failed`, and one is asked at a time.
pub enum CommitRequest {
    /// Fences every earlier producer of this worker. After a new one is made, nothing more is heard of the old.
    Initialize {
        with_new_producer: bool,
    },
    Begin,
    /// Makes sure that these partitions' topics are still the ones that were read.
    Check(Vec<TopicPartition>),
    FetchOffsets(Vec<TopicPartition>),
    /// Stores the offsets, and in a transaction commits that too.
    Commit {
        offsets: Vec<Position>,
        generation: Generation,
        /// For the state topics, to be written in that transaction first. Each has its partition as its origin.
        state: Vec<Batch>,
    },
    Abort,
}

pub enum CommitEvent {
    Initialized,
    Checked(Generation),
    /// It leaves out the partitions for which the group has no offset.
    OffsetsFetched(Vec<Position>),
    Committed,
    Aborted,
    Failed(CommitError),
}

#[derive(Clone)]
pub enum CommitError {
    /// Nothing has changed, and the commit can be tried again.
    Retry(String),
    /// Nothing was committed, and the transaction must be aborted.
    Abort(String),
    /// The producer is finished, and whether its transaction committed is not known.
    Fenced(String),
    /// No producer with these settings will ever commit.
    Refused(Problem),
    /// This topic was deleted and made again, so its offsets mean nothing.
    TopicReplaced(Topic),
}

pub enum MetadataRequest {
    /// It is asked until it has an answer.
    Describe {
        cluster: Cluster,
        topic: Topic,
        create: Option<Creation>,
    },
    /// The worker writes to this topic, until it says `Forget`.
    Retain(Cluster, Topic),
    Forget(Cluster, Topic),
}

/// How to make a topic that is missing.
#[derive(Clone, Debug, Default)]
pub struct Creation {
    /// The source whose settings it may get, with its partition count. Without one, the broker's defaults apply.
    pub like: Option<(Topic, u32)>,
    /// A topic that is there with fewer partitions gets the rest.
    pub grows: bool,
}

/// How much a question does to its topic. An answer also serves every question that would do less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    Look,
    Create,
    GrowTo(u32),
}

impl Effort {
    pub fn of(create: Option<&Creation>) -> Self {
        match create {
            Some(Creation { like: Some((_, partitions)), grows: true }) => Self::GrowTo(*partitions),
            Some(_) => Self::Create,
            None => Self::Look,
        }
    }
}

pub enum MetadataEvent {
    /// It may also come unasked.
    Described { cluster: Cluster, topic: Topic, description: Description },
    /// Why a cluster leaves questions unanswered.
    Outage(Cluster, String),
}

#[derive(Clone, Debug)]
pub struct Description {
    /// That of a topic which is written to stays, even if the topic goes missing.
    pub metadata: Option<TopicMetadata>,
    /// Why the topic could not be used when it was checked.
    pub absence: Option<Problem>,
    pub checked: Instant,
    pub effort: Effort,
}

/// The settings are defaults where the ACLs do not allow reading them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TopicMetadata {
    pub partitions: u32,
    pub max_batch_bytes: Option<usize>,
    pub is_compacted: bool,
    pub overwrites_timestamps: bool,
}

/// How an input should read ahead of the worker, if it can choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefetch {
    /// What to ask of a nearby broker at once.
    pub bytes: usize,
    /// A partition's records go to many destinations, whose batches fill only if those records come together.
    pub is_scattered: bool,
}

impl Prefetch {
    pub const USUAL: Self = Self { bytes: 512 << 10, is_scattered: false };
}

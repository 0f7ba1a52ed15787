//! The calls that a router makes through librdkafka: what each does when it arrives, and how it is answered.

use router_core::{
    Batch, Cluster, CommitError, CommitEvent, Description, Destination, Effort, Event, Generation, MetadataEvent,
    Problem, ProduceError, Receipt, Rejection, Restoration, Topic, TopicMetadata, WriteEvent,
};

use crate::chance::Fault;
use crate::checker::{Checker, Violation};
use crate::consumer::source;
use crate::kafka::{MemberId, ProducerEpoch, Stored, TransactionId, TransactionState};
use crate::scenario::{DESTINATIONS, Kind, MAIN, SIDE, SOURCE, topic};
use crate::state_log;
use crate::world::Environment;

pub type Offsets = Vec<(usize, i64)>;

pub enum Call {
    Produce {
        destination: Destination,
        records: Vec<Stored>,
        transaction: Option<TransactionId>,
    },
    Describe(Cluster, Topic),
    InitTransactions(usize),
    Check(Generation),
    FetchOffsets(Vec<usize>),
    /// With where its log ended when the call first arrived.
    Restore {
        restoration: Box<Restoration>,
        end: Option<usize>,
    },
    WriteState {
        batches: Vec<Batch>,
        transaction: TransactionId,
        then: Box<Call>,
    },
    /// In a transaction, the offsets are stored only when `EndTransaction` follows.
    CommitOffsets {
        offsets: Offsets,
        member: MemberId,
        generation: i32,
        transaction: Option<TransactionId>,
    },
    EndTransaction(TransactionId, TransactionState),
}

pub enum Reply {
    Event(Event),
    Initialized(ProducerEpoch),
    /// The client makes this call next, and the worker hears nothing yet.
    Then(Call),
    Never,
}

fn commit_event(event: CommitEvent) -> Reply {
    Reply::Event(Event::Commit(event))
}

fn commit_error(error: fn(String) -> CommitError, why: &str) -> Reply {
    commit_event(CommitEvent::Failed(error(why.to_owned())))
}

impl Call {
    pub fn arrive(self, env: &mut Environment) -> Result<Reply, Violation> {
        Ok(match self {
            Self::Produce { destination, records, transaction } => {
                return produce(destination, records, transaction, env);
            }
            Self::Describe(cluster, _) if env.is_down(cluster) || env.chance.strikes(Fault::MetadataOutage) => {
                Reply::Then(self)
            }
            Self::Describe(cluster, topic) => Reply::Event(describe(cluster, topic, env)),
            Self::InitTransactions(_) if env.chance.strikes(Fault::TransactionsRefused) => {
                env.checker.excuse_duplicates("transactions were refused");
                commit_error(|why| CommitError::Refused(Problem::failed(why)), "refused by chance")
            }
            Self::InitTransactions(id) => Reply::Initialized(env.kafka.init_transactions(id)),
            Self::Check(_) if env.chance.strikes(Fault::SourceTopicReplaced) => {
                env.checker.excuse_duplicates("a source topic was replaced");
                commit_event(CommitEvent::Failed(CommitError::TopicReplaced(topic(SOURCE))))
            }
            Self::Check(_) | Self::FetchOffsets(_) if env.chance.strikes(Fault::CommitFails) => commit_error(
                env.chance.pick(&[CommitError::Retry as fn(_) -> _, CommitError::Abort]),
                "failed by chance",
            ),
            Self::Check(generation) => commit_event(CommitEvent::Checked(generation)),
            Self::FetchOffsets(partitions) if partitions.iter().all(|&it| env.kafka.is_stable(it)) => {
                let stored = partitions.iter().filter_map(|it| Some(source(*it).at(*env.kafka.group.offsets.get(it)?)));
                commit_event(CommitEvent::OffsetsFetched(stored.collect()))
            }
            Self::FetchOffsets(partitions) => Reply::Then(Self::FetchOffsets(partitions)),
            Self::Restore { mut restoration, end } => {
                let partition = restoration.log.partition;
                let end = end.unwrap_or_else(|| state_log::end(&env.kafka, partition));
                match state_log::read(&env.kafka, partition, end) {
                    Some(batch) => Reply::Event(Event::Restored(restoration.apply(&batch).map(|()| *restoration))),
                    None => Reply::Then(Self::Restore { restoration, end: Some(end) }),
                }
            }
            Self::WriteState { batches, transaction, then } => {
                for batch in &batches {
                    if env.kafka.is_open(transaction) && !env.chance.strikes(Fault::WriteOutage) {
                        state_log::append(&mut env.kafka, batch, transaction);
                    } else {
                        env.kafka.transactions[transaction].has_failed = true;
                    }
                }
                Reply::Then(*then)
            }
            Self::CommitOffsets { offsets, member, generation, transaction } => {
                return commit_offsets(offsets, member, generation, transaction, env);
            }
            Self::EndTransaction(transaction, _) if env.kafka.is_fenced(transaction) => {
                commit_error(CommitError::Fenced, "fenced")
            }
            Self::EndTransaction(transaction, state) => {
                let hangs = state == TransactionState::Committed && env.chance.strikes(Fault::CommitHangs);
                if !hangs || env.chance.rng.bool() {
                    env.kafka.end(transaction, state);
                    env.checker.committed(&env.scenario, &env.kafka)?;
                }
                match state {
                    _ if hangs => Reply::Never,
                    TransactionState::Committed => commit_event(CommitEvent::Committed),
                    _ => commit_event(CommitEvent::Aborted),
                }
            }
        })
    }
}

pub fn describe(cluster: Cluster, topic: Topic, env: &Environment) -> Event {
    let exists = DESTINATIONS.iter().any(|name| env.scenario.destination(name) == (cluster, topic.clone()));
    let is_missing = !exists || (topic.as_str() == SIDE && env.kafka.is_side_missing);
    let description = Description {
        metadata: exists
            .then(|| TopicMetadata { partitions: env.scenario.source.len() as u32, ..TopicMetadata::default() }),
        absence: is_missing.then(|| Problem::failed("it does not exist")),
        checked: env.instant(),
        effort: Effort::Look,
    };
    Event::Metadata(MetadataEvent::Described { cluster, topic, description })
}

fn produce(
    destination: Destination,
    mut records: Vec<Stored>,
    transaction: Option<TransactionId>,
    env: &mut Environment,
) -> Result<Reply, Violation> {
    let Destination::Partition { cluster, topic, partition } = &destination else {
        return Err("a write to a stream".to_owned());
    };
    let topic = topic.unqualified();
    Checker::reached(&env.scenario, *cluster, topic.as_str())?;
    let Some(topic) = DESTINATIONS.into_iter().find(|name| *name == topic.as_str()) else {
        return Err(format!("a write to `{topic}`, which does not exist"));
    };
    let rejected = |too_large| {
        Some(ProduceError::Rejected(Rejection { why: "refused".to_owned(), too_large, ..Rejection::default() }))
    };
    let values = || records.iter().map(|record| record.value.as_deref().unwrap_or_default());
    let mut error = if transaction.is_some_and(|transaction| !env.kafka.is_open(transaction)) {
        Some(ProduceError::TransactionFailed)
    } else if topic == SIDE && env.kafka.is_side_missing {
        // As librdkafka does, the client holds it without a word.
        return Ok(Reply::Then(Call::Produce { destination, records, transaction }));
    } else if transaction.is_none() && env.chance.strikes(Fault::FatalWrite) {
        env.checker.excuse_duplicates("a producer failed");
        return Ok(Reply::Event(Event::Write(WriteEvent::Failed(Problem::failed("failed by chance")))));
    } else if env.chance.strikes(Fault::WriteOutage) {
        Some(ProduceError::Outage(Some("failed by chance".to_owned())))
    } else if values().map(<[u8]>::len).sum::<usize>() > env.scenario.max_batch_bytes {
        env.chance.count(Fault::OversizedBatch);
        rejected(true)
    } else if topic == MAIN && values().any(|value| Kind::of(value).is_refused()) {
        env.chance.count(Fault::RejectedRecord);
        if env.scenario.settings.on_error == router_core::OnError::Stop {
            env.checker.excuse_duplicates("a rejection stopped a router");
        }
        rejected(false)
    } else {
        None
    };

    let mut receipts = Vec::new();
    if error.is_none() {
        let log = env.kafka.logs.entry((topic, *partition)).or_default();
        receipts.push(Receipt { count: records.len(), offset: Some(log.len() as i64), ..Receipt::default() });
        for record in records.drain(..) {
            env.checker.appended(&env.scenario, (topic, *partition), log.len(), &record)?;
            log.push(record);
        }
        if env.chance.strikes(Fault::LostAcknowledgement) {
            env.checker.excuse_duplicates("a write's outcome was unknown");
            (receipts, error) = (Vec::new(), Some(ProduceError::Outage(None)));
        }
    }
    if let Some(transaction) = transaction {
        env.kafka.transactions[transaction].has_failed |= error.is_some();
    }
    Ok(Reply::Event(Event::Write(WriteEvent::Produced { destination, receipts, error })))
}

fn commit_offsets(
    offsets: Offsets,
    member: MemberId,
    generation: i32,
    transaction: Option<TransactionId>,
    env: &mut Environment,
) -> Result<Reply, Violation> {
    let is_refused = !env.kafka.group.takes_offsets_from(member, generation) || env.chance.strikes(Fault::CommitFails);
    match transaction {
        None if is_refused => Ok(commit_error(CommitError::Retry, "refused")),
        None => {
            env.checker.offered(&env.kafka, member, &offsets)?;
            env.kafka.group.offsets.extend(offsets);
            env.checker.committed(&env.scenario, &env.kafka)?;
            Ok(commit_event(CommitEvent::Committed))
        }
        Some(transaction) if env.kafka.is_fenced(transaction) => Ok(commit_error(CommitError::Fenced, "fenced")),
        Some(transaction) if is_refused || env.kafka.transactions[transaction].has_failed => {
            Ok(commit_error(CommitError::Abort, "refused"))
        }
        Some(transaction) => {
            env.checker.offered(&env.kafka, member, &offsets)?;
            env.kafka.transactions[transaction].offsets = offsets;
            Ok(Reply::Then(Call::EndTransaction(transaction, TransactionState::Committed)))
        }
    }
}

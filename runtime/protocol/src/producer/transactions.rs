//! Speaks to the coordinators for a transactional producer, one request at a time.
//!
//! ```text
//! Initialize ──▶ AddPartitions, AddGroup ──▶ SendOffsets ──▶ Commit
//!                        └──────────────────────┴──▶ Abort
//! ```
//!
//! This is Kafka's first protocol of transactions, in which the epoch outlasts a transaction. A request that went
//! unanswered can therefore arrive in the next one, and end it or write in it. So after any doubt the epoch is
//! bumped before the next begins. A bump also aborts, so a transaction that is in doubt is aborted with one. A
//! coordinator may then call the producer fenced, and the worker goes back to its last commit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest,
    TxnOffsetCommitRequest,
};
use router_core::{CommitError, CommitEvent, Generation, Position, Problem, Topic, TopicPartition};
use router_records::ProducerEpoch;

use crate::leaders::Leaders;
use crate::messages::{Request, Response, ResponseError, explain, text, topic_name};
use crate::outbox::Alarm;
use crate::{Address, Answer, Backoff, Lane, Link, Outbox, Ticket, Unanswered};

/// The coordinator is mostly just writing the markers of the last transaction.
const WHILE_CONCURRENT: Backoff = Backoff { first: Duration::from_millis(1), longest: Duration::from_millis(50) };

#[derive(Clone, Debug)]
pub struct TransactionSettings {
    pub id: String,
    pub timeout: Duration,
    pub group: String,
    /// That of a static member.
    pub instance_id: Option<String>,
    /// What is stored beside the offsets of these partitions.
    pub metadata: BTreeMap<TopicPartition, String>,
}

/// What the committer waits for.
pub enum Goal {
    Initialize,
    Commit { offsets: Vec<Position>, generation: Generation },
    Abort,
}

/// Each has its number in a request to find one.
#[derive(Clone, Copy)]
enum Coordinator {
    Group = 0,
    Transaction = 1,
}

enum Step {
    Find(Coordinator),
    Initialize,
    Bump,
    AddPartitions(Vec<TopicPartition>),
    AddGroup,
    SendOffsets,
    End { commits: bool },
}

impl Step {
    fn coordinator(&self) -> Coordinator {
        if matches!(self, Self::SendOffsets) { Coordinator::Group } else { Coordinator::Transaction }
    }
}

#[derive(Default)]
struct Transaction {
    is_begun: bool,
    /// The coordinator may know of it.
    is_open: bool,
    wanted: BTreeSet<TopicPartition>,
    added: BTreeSet<TopicPartition>,
    has_group: bool,
    has_offsets: bool,
    /// Why it cannot commit.
    failure: Option<CommitError>,
}

pub struct Transactions {
    settings: TransactionSettings,
    producer: Option<ProducerEpoch>,
    /// By `Coordinator`.
    coordinators: [Option<Address>; 2],
    current: Transaction,
    /// A request of this epoch may be on its way still.
    pub is_in_doubt: bool,
    goal: Option<Goal>,
    answer: Option<CommitEvent>,
    asked: Option<(Ticket, Step)>,
    failures: u32,
    not_before: Instant,
}

impl Transactions {
    pub fn new(settings: TransactionSettings, now: Instant) -> Self {
        Self {
            settings,
            producer: None,
            coordinators: [None, None],
            current: Transaction::default(),
            is_in_doubt: false,
            goal: None,
            answer: None,
            asked: None,
            failures: 0,
            not_before: now,
        }
    }

    pub fn begin(&mut self) {
        self.current.is_begun = true;
    }

    pub fn is_begun(&self) -> bool {
        self.current.is_begun
    }

    pub fn pursue(&mut self, goal: Goal, now: Instant) {
        if let Goal::Initialize = goal {
            *self = Self::new(self.settings.clone(), now);
        }
        (self.goal, self.not_before) = (Some(goal), now);
    }

    pub fn has_goal(&self) -> bool {
        self.goal.is_some()
    }

    pub fn take_answer(&mut self) -> Option<CommitEvent> {
        self.answer.take()
    }

    /// Nothing more may be written in this transaction.
    pub fn is_doomed(&self) -> bool {
        self.current.failure.is_some() || matches!(self.goal, Some(Goal::Abort))
    }

    /// A failure that an abort mends gives way to one that it does not.
    pub fn spoil(&mut self, failure: CommitError) {
        if matches!(self.current.failure, None | Some(CommitError::Abort(_))) {
            self.current.failure = Some(failure);
        }
    }

    /// `None` until the partition has been added to the transaction, which this brings about.
    pub fn producer_for(&mut self, partition: &TopicPartition) -> Option<ProducerEpoch> {
        if self.current.added.contains(partition) {
            return self.producer;
        }
        self.current.wanted.insert(partition.clone());
        None
    }

    /// `has_batches` says whether some still wait for their answers.
    pub fn proceed(
        &mut self,
        has_batches: bool,
        leaders: &mut Leaders,
        outbox: &mut Outbox,
        alarm: &mut Alarm,
        now: Instant,
    ) {
        if self.asked.is_some() {
            return;
        }
        let Some(step) = self.next_step(has_batches).filter(|_| alarm.has_come(self.not_before, now)) else {
            return;
        };
        self.asked = Some(match self.coordinators[step.coordinator() as usize].clone() {
            Some(address) => (outbox.send(Link { lane: Lane::Coordinator, address }, self.request(&step)), step),
            None => {
                let find = Step::Find(step.coordinator());
                (leaders.ask_any(self.request(&find), outbox), find)
            }
        });
    }

    fn next_step(&mut self, has_batches: bool) -> Option<Step> {
        let current = &self.current;
        match (&self.goal, &current.failure) {
            (Some(Goal::Initialize), _) => Some(Step::Initialize),
            (Some(Goal::Abort), None | Some(CommitError::Abort(_))) => match (self.is_in_doubt, current.is_open) {
                _ if has_batches => None,
                (true, _) => Some(Step::Bump),
                (false, true) => Some(Step::End { commits: false }),
                (false, false) => {
                    self.end(CommitEvent::Aborted);
                    None
                }
            },
            (Some(_), Some(failure)) => {
                (self.goal, self.answer) = (None, Some(CommitEvent::Failed(failure.clone())));
                None
            }
            (None, Some(_)) => None,
            _ if !current.is_begun => None,
            _ if self.is_in_doubt && !current.is_open => Some(Step::Bump),
            _ if !current.wanted.is_empty() => Some(Step::AddPartitions(current.wanted.iter().cloned().collect())),
            _ if !current.has_group => Some(Step::AddGroup),
            (None, None) => None,
            // Those of the state.
            _ if has_batches => None,
            _ if !current.has_offsets => Some(Step::SendOffsets),
            _ => Some(Step::End { commits: true }),
        }
    }

    fn end(&mut self, answer: CommitEvent) {
        (self.current, self.goal, self.answer) = (Transaction::default(), None, Some(answer));
    }

    fn request(&self, step: &Step) -> Request {
        let TransactionSettings { id, timeout, group, instance_id, metadata } = &self.settings;
        let ProducerEpoch { id: producer_id, epoch } = self.producer.unwrap_or(ProducerEpoch { id: -1, epoch: -1 });
        match step {
            Step::Find(coordinator) => {
                let key = if let Coordinator::Group = coordinator { group } else { id };
                Request::FindCoordinator(
                    FindCoordinatorRequest::default().with_key(text(key)).with_key_type(*coordinator as i8),
                )
            }
            Step::Initialize | Step::Bump => Request::InitProducerId(
                InitProducerIdRequest::default()
                    .with_transactional_id(Some(text(id).into()))
                    .with_transaction_timeout_ms(timeout.as_millis().min(i32::MAX as u128) as i32)
                    .with_producer_id(producer_id.into())
                    .with_producer_epoch(epoch),
            ),
            Step::AddPartitions(partitions) => {
                let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|of_topic| {
                    let topic = AddPartitionsToTxnTopic::default().with_name(topic_name(&of_topic[0].topic));
                    topic.with_partitions(of_topic.iter().map(|it| it.partition).collect())
                });
                Request::AddPartitionsToTxn(
                    AddPartitionsToTxnRequest::default()
                        .with_v3_and_below_transactional_id(text(id).into())
                        .with_v3_and_below_producer_id(producer_id.into())
                        .with_v3_and_below_producer_epoch(epoch)
                        .with_v3_and_below_topics(topics.collect()),
                )
            }
            Step::AddGroup => Request::AddOffsetsToTxn(
                AddOffsetsToTxnRequest::default()
                    .with_transactional_id(text(id).into())
                    .with_producer_id(producer_id.into())
                    .with_producer_epoch(epoch)
                    .with_group_id(text(group).into()),
            ),
            Step::SendOffsets => {
                let mut request = TxnOffsetCommitRequest::default()
                    .with_transactional_id(text(id).into())
                    .with_producer_id(producer_id.into())
                    .with_producer_epoch(epoch)
                    .with_group_id(text(group).into())
                    .with_group_instance_id(instance_id.as_deref().map(text));
                if let Some(Goal::Commit { offsets, generation }) = &self.goal {
                    (request.member_id, request.generation_id) =
                        (text(&generation.member_id), generation.generation_id);
                    request.topics = by_topic(offsets, metadata);
                }
                Request::TxnOffsetCommit(request)
            }
            Step::End { commits } => Request::EndTxn(
                EndTxnRequest::default()
                    .with_transactional_id(text(id).into())
                    .with_producer_id(producer_id.into())
                    .with_producer_epoch(epoch)
                    .with_committed(*commits),
            ),
        }
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.asked.as_ref().is_some_and(|(asked, _)| *asked == ticket)
    }

    /// Returns why the step must be taken again, if that is worth telling.
    pub fn hear(&mut self, answer: Answer, leaders: &mut Leaders, now: Instant) -> Option<String> {
        let (ticket, step) = self.asked.take()?;
        if let Step::Find(_) = step
            && !matches!(answer, Ok(Response::FindCoordinator(Ok(_))))
        {
            leaders.try_another_broker(ticket);
        }
        let error = match (answer, &step) {
            (Ok(Response::FindCoordinator(Ok(address))), Step::Find(coordinator)) => {
                self.coordinators[*coordinator as usize] = Some(address);
                return None;
            }
            (Ok(Response::InitProducerId(Ok(producer))), Step::Initialize | Step::Bump) => {
                (self.producer, self.is_in_doubt) = (Some(producer), false);
                return self.succeed(step);
            }
            (Ok(Response::Transaction(Ok(()))), _) => return self.succeed(step),
            (Ok(Response::FindCoordinator(Err(error)) | Response::InitProducerId(Err(error))), _) => error,
            (Ok(Response::Transaction(Err(error))), _) => error,
            (other, _) => {
                let Unanswered { why, was_sent } = Unanswered::of(other);
                self.doubt(&step, was_sent);
                self.retry_elsewhere(&step, leaders, now);
                return Some(why);
            }
        };
        self.hear_error(error, &step, leaders, now)
    }

    fn succeed(&mut self, step: Step) -> Option<String> {
        self.failures = 0;
        let current = &mut self.current;
        match step {
            Step::Initialize => self.end(CommitEvent::Initialized),
            // A bump before a transaction leaves it as it is, and then there is nothing more to abort.
            Step::Bump => current.is_open = false,
            Step::AddPartitions(partitions) => {
                current.is_open = true;
                current.added.extend(partitions);
                current.wanted.retain(|partition| !current.added.contains(partition));
            }
            Step::AddGroup => (current.is_open, current.has_group) = (true, true),
            Step::SendOffsets => current.has_offsets = true,
            Step::End { commits: true } => self.end(CommitEvent::Committed),
            Step::End { commits: false } => self.end(CommitEvent::Aborted),
            Step::Find(_) => {}
        }
        None
    }

    fn doubt(&mut self, step: &Step, may_take_effect: bool) {
        if may_take_effect && !matches!(step, Step::Find(_) | Step::Initialize | Step::Bump) {
            (self.is_in_doubt, self.current.is_open) = (true, true);
        }
    }

    fn retry_elsewhere(&mut self, step: &Step, leaders: &Leaders, now: Instant) {
        if !matches!(step, Step::Find(_)) {
            self.coordinators[step.coordinator() as usize] = None;
        }
        self.retry(leaders.backoff(), now);
    }

    fn retry(&mut self, backoff: Backoff, now: Instant) {
        self.failures = self.failures.saturating_add(1);
        self.not_before = now + backoff.after(self.failures);
    }

    fn hear_error(&mut self, error: ResponseError, step: &Step, leaders: &Leaders, now: Instant) -> Option<String> {
        use ResponseError::*;
        let why = explain(error);
        match (error, step) {
            (ConcurrentTransactions, _) => {
                self.failures = self.failures.max(1);
                self.retry(WHILE_CONCURRENT, now);
                return None;
            }
            // The coordinator may have written it before it gave up, and its successor will then know of it.
            (NotCoordinator | CoordinatorNotAvailable | RequestTimedOut, _) => {
                self.current.is_open |= matches!(step, Step::AddPartitions(_) | Step::AddGroup);
                self.retry_elsewhere(step, leaders, now);
            }
            (TransactionalIdAuthorizationFailed | ClusterAuthorizationFailed | InvalidTransactionTimeout, _) => {
                self.fail(refusal(error));
            }
            (ProducerFenced | InvalidProducerEpoch | InvalidProducerIdMapping, _)
                if !matches!(step, Step::Initialize) =>
            {
                self.fail(CommitError::Fenced(why.clone()));
            }
            // The core finds out whether the topic is gone, and aborts if so.
            (UnknownTopicOrPartition | TopicAuthorizationFailed, Step::AddPartitions(_)) => {
                self.retry(leaders.backoff(), now)
            }
            (CoordinatorLoadInProgress, _) | (_, Step::Initialize) => self.retry(leaders.backoff(), now),
            (_, Step::AddPartitions(_) | Step::AddGroup | Step::SendOffsets) => {
                self.fail(CommitError::Abort(why.clone()))
            }
            (GroupAuthorizationFailed, Step::Find(_)) => self.fail(CommitError::Abort(why.clone())),
            (_, Step::Find(_)) => self.retry_elsewhere(step, leaders, now),
            (_, Step::End { commits: false }) => self.is_in_doubt = true,
            (_, Step::End { commits: true } | Step::Bump) => self.fail(CommitError::Fenced(why.clone())),
        }
        Some(why)
    }

    fn fail(&mut self, failure: CommitError) {
        if let Some(Goal::Initialize) = self.goal {
            (self.goal, self.answer) = (None, Some(CommitEvent::Failed(failure)));
        } else {
            self.spoil(failure);
        }
    }
}

pub fn refusal(error: ResponseError) -> CommitError {
    let help = match error {
        ResponseError::InvalidTransactionTimeout => "lower `transaction.timeout.ms` to what the broker allows",
        _ => "allow this principal to write the transactional ids that start with `wasm-router.`",
    };
    CommitError::Refused(Problem::failed(format!("transactions are refused: {}", explain(error))).help(help))
}

pub fn refused_state(topic: &Topic, why: &str) -> CommitError {
    let problem = Problem::failed(format!("the state cannot be written to `{topic}`: {why}"));
    CommitError::Refused(problem.help("let that topic, and the property `message.max.bytes`, take batches of 1 MB"))
}

fn by_topic(offsets: &[Position], metadata: &BTreeMap<TopicPartition, String>) -> Vec<TxnOffsetCommitRequestTopic> {
    let mut sorted: Vec<_> = offsets.iter().collect();
    sorted.sort_by_key(|position| &position.topic);
    let partition = |it: &&Position| {
        let metadata = text(metadata.get(&it.topic_partition()).map_or("", String::as_str));
        let partition = TxnOffsetCommitRequestPartition::default().with_partition_index(it.partition);
        partition.with_committed_offset(it.offset).with_committed_metadata(Some(metadata))
    };
    let topics = sorted.chunk_by(|a, b| a.topic == b.topic).map(|of_topic| {
        let topic = TxnOffsetCommitRequestTopic::default().with_name(topic_name(&of_topic[0].topic));
        topic.with_partitions(of_topic.iter().map(partition).collect())
    });
    topics.collect()
}

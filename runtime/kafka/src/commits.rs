//! The commit port on Kafka: makes the calls that the core's committer asks for, on a thread, and decides nothing.
//!
//! The router's own producer runs its transactions itself, and answers for them.
//! Offsets are committed synchronously, because librdkafka does not report the outcome of other manual commits.

use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer as _, PurgeConfig};
use router_core::{CommitError, CommitEvent, CommitRequest, Event, Generation, Problem, Topic, TopicPartition};

use super::call_thread::CallThread;
use super::client::{Consumer, Producer};
use super::native::Membership;
use super::offsets::{self, TopicIds};
use super::producer::{LibrdkafkaProducer, write_state};
use super::{KafkaConsumer, KafkaProducer};

/// For one try of a call that is repeated until it has an answer.
const ONE_TRY: Duration = Duration::from_secs(5);

type Answer = Result<CommitEvent, CommitError>;

pub struct KafkaCommits {
    calls: CallThread<Answer>,
    /// An answer that needed no call.
    ready: Option<Answer>,
    /// As it was at the last check, so that a loss which came later fences the commit.
    membership: Option<Membership>,
    /// `Some` from a transaction's beginning until it is known to have ended.
    open_transaction: Option<Arc<Producer>>,
    waker: Waker,
}

impl KafkaCommits {
    pub fn new(waker: &Waker) -> Result<Self> {
        let calls = CallThread::start("commits", waker)?;
        Ok(Self { calls, ready: None, membership: None, open_transaction: None, waker: waker.clone() })
    }

    pub fn is_busy(&self) -> bool {
        self.calls.is_busy()
    }

    pub fn poll(&mut self, events: &mut Vec<Event>) {
        let Some(answer) = self.ready.take().or_else(|| self.calls.take_answer()) else { return };
        if let Ok(CommitEvent::Committed | CommitEvent::Aborted) = answer {
            self.open_transaction = None;
        }
        events.push(Event::Commit(answer.unwrap_or_else(CommitEvent::Failed)));
    }

    /// `producer` is the transactional one, if there is one.
    pub fn request(&mut self, request: CommitRequest, consumer: &KafkaConsumer, producer: Option<&mut KafkaProducer>) {
        let client = Arc::clone(&consumer.client);
        match (request, producer) {
            (CommitRequest::Check(partitions), producer) => self.check(&partitions, consumer, producer.is_some()),
            (CommitRequest::FetchOffsets(partitions), _) => {
                self.calls.call(move || fetch_offsets(&client, &partitions))
            }
            (CommitRequest::Commit { offsets, .. }, None) => {
                let (list, joins_group) = (consumer.commit_list(&offsets), consumer.joins_group());
                self.calls.call(move || commit_offsets(&client, list, joins_group));
            }
            (request, Some(KafkaProducer::Batches(producer))) => producer.request_of_transaction(request),
            (CommitRequest::Commit { offsets, state, .. }, Some(KafkaProducer::Librdkafka(producer))) => {
                let (producer, membership) = (Arc::clone(&producer.client), self.membership.take());
                let list = consumer.commit_list(&offsets);
                self.calls.call(move || {
                    write_state(&producer, &state)?;
                    commit_transaction(&producer, list, membership)
                });
            }
            (CommitRequest::Initialize { with_new_producer }, Some(KafkaProducer::Librdkafka(producer))) => {
                if let Err(error) = self.initialize(producer, with_new_producer) {
                    self.ready = Some(Err(CommitError::Refused(Problem::from_error(&error))));
                }
            }
            (CommitRequest::Begin, Some(KafkaProducer::Librdkafka(producer))) => {
                // If it fails, so does all that follows, and the abort says why.
                let _ = producer.client.begin_transaction();
                self.open_transaction = Some(Arc::clone(&producer.client));
            }
            (CommitRequest::Abort, Some(KafkaProducer::Librdkafka(producer))) => {
                let producer = Arc::clone(&producer.client);
                self.calls.call(move || {
                    persist(&producer, || producer.abort_transaction(ONE_TRY).map_err(TransactionError::from))?;
                    Ok(CommitEvent::Aborted)
                });
            }
            (CommitRequest::Initialize { .. } | CommitRequest::Begin | CommitRequest::Abort, None) => {
                unreachable!("only a transactional worker asks for these")
            }
        }
    }

    fn initialize(&mut self, producer: &mut LibrdkafkaProducer, with_new_producer: bool) -> Result<()> {
        if with_new_producer {
            // A call that hangs cannot be cancelled, so it is left behind with its producer, which the new one fences.
            *self = Self::new(&self.waker)?;
            producer.replace()?;
        }
        let producer = Arc::clone(&producer.client);
        self.calls.call(move || {
            persist(&producer, || producer.init_transactions(ONE_TRY).map_err(TransactionError::from))?;
            Ok(CommitEvent::Initialized)
        });
        Ok(())
    }

    fn check(&mut self, partitions: &[TopicPartition], consumer: &KafkaConsumer, is_transactional: bool) {
        let mut generation = Generation::default();
        if is_transactional {
            self.membership = consumer.membership();
            let Some(membership) = &self.membership else {
                self.ready = Some(Err(CommitError::Retry("this worker is not a member of the group now".to_owned())));
                return;
            };
            generation = membership.generation();
        }
        let (client, read) = (Arc::clone(&consumer.client), consumer.topic_ids(partitions));
        self.calls.call(move || {
            // librdkafka reads on in a new topic at the old one's offset. That must never be committed.
            let current = offsets::topic_ids(&client, read.keys()).map_err(CommitError::Abort)?;
            match first_replaced(&read, &current).map_err(CommitError::Abort)? {
                Some(topic) => Err(CommitError::TopicReplaced(topic)),
                None => Ok(CommitEvent::Checked(generation)),
            }
        });
    }

    /// An open transaction would hold readers up until it times out.
    pub fn close(self, deadline: Instant) {
        if let Some(producer) = self.open_transaction {
            self.calls.close(deadline, move || {
                producer.purge(PurgeConfig::default().queue().inflight());
                let _ = producer.flush(ONE_TRY).and_then(|()| producer.abort_transaction(ONE_TRY));
            });
        }
    }
}

fn first_replaced(read: &TopicIds, current: &TopicIds) -> Result<Option<Topic>, String> {
    if let Some((topic, _)) = current.iter().find(|(topic, id)| read.get(*topic) != Some(id)) {
        return Ok(Some(topic.clone()));
    }
    match read.keys().find(|topic| !current.contains_key(*topic)) {
        Some(topic) => Err(format!("Kafka does not describe `{topic}`, which may have been deleted or made again")),
        None => Ok(None),
    }
}

fn fetch_offsets(consumer: &Consumer, partitions: &[TopicPartition]) -> Answer {
    let stored = offsets::stored(consumer, partitions).map_err(|error| CommitError::Abort(error.to_string()))?;
    Ok(CommitEvent::OffsetsFetched(stored.iter().map(|(partition, offset)| partition.at(*offset)).collect()))
}

fn commit_offsets(consumer: &Consumer, list: KafkaResult<TopicPartitionList>, joins_group: bool) -> Answer {
    match list.and_then(|list| consumer.commit(&list, CommitMode::Sync)) {
        Ok(()) => Ok(CommitEvent::Committed),
        Err(error) if error.rdkafka_error_code() == Some(Code::UnknownMemberId) && !joins_group => {
            Err(CommitError::Retry("the group has members, and `partitions` needs one that has none".to_owned()))
        }
        Err(error) => Err(CommitError::Retry(consumer.context().explain(&error))),
    }
}

fn commit_transaction(
    producer: &Producer,
    list: KafkaResult<TopicPartitionList>,
    membership: Option<Membership>,
) -> Answer {
    let membership = membership.ok_or_else(|| CommitError::Abort("its topics were not checked".to_owned()))?;
    let list = list.map_err(|error| CommitError::Abort(error.to_string()))?;
    persist(producer, || membership.send_offsets(producer, &list, ONE_TRY))?;
    persist(producer, || producer.commit_transaction(ONE_TRY).map_err(TransactionError::from))?;
    Ok(CommitEvent::Committed)
}

/// What librdkafka says of a transactional call that failed.
pub struct TransactionError {
    pub is_retriable: bool,
    pub requires_abort: bool,
    pub code: Code,
    pub text: String,
}

impl From<KafkaError> for TransactionError {
    fn from(error: KafkaError) -> Self {
        match error {
            KafkaError::Transaction(it) => Self {
                is_retriable: it.is_retriable(),
                requires_abort: it.txn_requires_abort(),
                code: it.code(),
                text: it.string(),
            },
            other => Self { is_retriable: false, requires_abort: true, code: Code::Unknown, text: other.to_string() },
        }
    }
}

/// Repeats a call until it has an answer, as librdkafka requires.
fn persist(producer: &Producer, call: impl Fn() -> Result<(), TransactionError>) -> Result<(), CommitError> {
    let error = loop {
        match call() {
            Ok(()) => return Ok(()),
            Err(error) if error.requires_abort => return Err(CommitError::Abort(error.text)),
            Err(error) if error.is_retriable => thread::sleep(Duration::from_millis(50)),
            Err(error) => break error,
        }
    };
    let (code, why) = producer.client().fatal_error().unwrap_or((error.code, error.text));
    let help = match code {
        Code::TransactionalIdAuthorizationFailed | Code::ClusterAuthorizationFailed => {
            "allow this principal to write the transactional ids that start with `wasm-router.`"
        }
        Code::InvalidTransactionTimeout => "lower `transaction.timeout.ms` to what the broker allows",
        Code::UnsupportedFeature | Code::UnsupportedVersion => "`exactly_once` and state need Kafka 2.5 or later",
        _ => return Err(CommitError::Fenced(why)),
    };
    Err(CommitError::Refused(Problem::failed(format!("transactions are refused: {why}")).help(help)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_that_is_left_out_of_the_answer_does_not_pass_for_the_same() {
        let topic: Topic = "trades".parse().unwrap();
        let with_id = |id| TopicIds::from([(topic.clone(), id)]);

        assert_eq!(first_replaced(&with_id(1), &with_id(1)), Ok(None));
        assert_eq!(first_replaced(&with_id(1), &with_id(2)), Ok(Some(topic.clone())));
        assert!(first_replaced(&with_id(1), &TopicIds::new()).is_err());
    }
}

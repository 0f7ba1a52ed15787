//! One worker's transactions. Its source ends them, and its sink fills them.
//!
//! When a commit is due the worker stops routing until every copy is in the transaction, so the offsets
//! are simply how far it has routed. Copies are kept until the commit, and an abort sends them again from
//! memory: no hook runs twice, and a copy that the broker refused stays refused. Only when the outcome is
//! unknown, or the partitions may have had another owner, does the worker go back to the group's offsets.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer as _, PurgeConfig};
use tracing::{debug, warn};

use super::clerk::Clerk;
use super::client::{self, Consumer, Inbox, Producer};
use super::errands::{self, Commit};
use super::native::Membership;
use super::offsets::{self, Key};
use super::{STALL, properties};
use crate::config::{Compression, Connection, KafkaInput};
use crate::flow::Topic;
use crate::problem::Problem;
use crate::telemetry::{Metrics, Text};

/// For one try of a call that is repeated until it has an answer.
const CALL: Duration = Duration::from_secs(5);
const FIRST_BYTES: usize = 4 << 20;

pub type SharedTransactions = Rc<RefCell<Transactions>>;

pub enum Setback {
    Retry(String),
    Abort(String),
    /// The producer is finished, and whether its transaction committed is not known.
    Fatal(Code, String),
}

impl Setback {
    pub fn new(is_retriable: bool, requires_abort: bool, code: Code, text: String) -> Self {
        match (requires_abort, is_retriable) {
            (true, _) => Self::Abort(text),
            (_, true) => Self::Retry(text),
            _ => Self::Fatal(code, text),
        }
    }

    fn of(error: KafkaError) -> Self {
        match error {
            KafkaError::Transaction(it) => {
                Self::new(it.is_retriable(), it.txn_requires_abort(), it.code(), it.string())
            }
            other => Self::Abort(other.to_string()),
        }
    }
}

fn persist(call: impl Fn() -> Result<(), Setback>) -> Result<(), Setback> {
    loop {
        match call().inspect_err(errands::pause) {
            Err(Setback::Retry(_)) => {}
            answer => return answer,
        }
    }
}

fn persist_call(call: impl Fn(Duration) -> KafkaResult<()>) -> Result<(), Setback> {
    persist(|| call(CALL).map_err(Setback::of))
}

/// What the source asks to commit.
pub struct Proposal {
    pub commit: Commit,
    pub membership: Membership,
    /// If the group has changed since the last commit: what it must still have stored for each partition.
    pub expected: Option<BTreeMap<Key, Option<i64>>>,
}

pub enum Ending {
    /// With the membership that it was checked under.
    Committed(Commit, (String, i32)),
    /// All that is not committed must be dropped, and read again.
    Rewind,
    Replaced(Topic),
}

/// What the sink must do about the copies that it has kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    Committed,
    Aborted,
    NewProducer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Starting,
    Ready,
    Open,
    /// It will be aborted.
    Doomed,
    Committing,
    Aborting,
}

pub struct Transactions {
    pub(super) producer: Arc<Producer>,
    /// The sink has nothing that is not in the open transaction.
    pub(super) is_complete: bool,
    /// Queued since the last commit began.
    pub(super) bytes: usize,
    pub(super) news: Option<News>,
    due: Instant,
    /// Fewer after a transaction that came near its time-out, so that a slow link still gets one through.
    most_bytes: usize,
    stage: Stage,
    opened: Instant,
    interval: Duration,
    timeout: Duration,
    failing: Option<(Instant, String)>,
    /// Commits that have failed in a row. Each leaves a transaction's worth of aborted copies in the topics.
    failed_commits: u32,
    settings: (Connection, ClientConfig),
    clerk: Clerk<Result<Option<Ending>, Setback>>,
    metrics: Arc<Metrics>,
    waker: Waker,
}

impl Transactions {
    pub fn start(
        input: &KafkaInput,
        output: (&Connection, Compression),
        worker: usize,
        metrics: &Arc<Metrics>,
        waker: &Waker,
    ) -> Result<SharedTransactions> {
        let (config, timeout) = properties::for_transactions(input, output, worker);
        let mut transactions = Self {
            producer: client::create(output.0, &config, Inbox::warning())?,
            is_complete: true,
            bytes: 0,
            news: None,
            due: Instant::now(),
            most_bytes: FIRST_BYTES,
            stage: Stage::Starting,
            opened: Instant::now(),
            interval: input.commit_interval,
            timeout,
            failing: None,
            failed_commits: 0,
            settings: (output.0.clone(), config),
            clerk: Clerk::start("transactions", waker).context("cannot start a thread")?,
            metrics: Arc::clone(metrics),
            waker: waker.clone(),
        };
        transactions.call(Stage::Starting, |producer, wait| producer.init_transactions(wait));
        Ok(Rc::new(RefCell::new(transactions)))
    }

    fn call(&mut self, stage: Stage, call: fn(&Producer, Duration) -> KafkaResult<()>) {
        let producer = Arc::clone(&self.producer);
        // A rebalance fails one or two, which need no pause.
        let pause = Duration::from_millis(50 << self.failed_commits.min(6)) * u32::from(self.failed_commits > 2);
        self.stage = stage;
        self.clerk
            .give(move || persist_call(|wait| call(&producer, wait)).map(|()| None).inspect(|_| thread::sleep(pause)));
    }

    pub(super) fn is_starting(&self) -> bool {
        self.stage == Stage::Starting
    }

    pub(super) fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    /// No call is running, and the sink has heard how the last one ended.
    pub(super) fn is_settled(&self) -> bool {
        matches!(self.stage, Stage::Ready | Stage::Open) && self.news.is_none()
    }

    pub(super) fn next_due(&self) -> Instant {
        if self.bytes >= self.most_bytes { self.opened } else { self.due }
    }

    pub(super) fn hasten(&mut self) {
        if self.is_settled() && self.bytes > 0 {
            self.due = self.opened;
        }
    }

    /// Begins one if none is open. Returns whether copies may leave.
    pub(super) fn open(&mut self) -> bool {
        if self.is_settled() && self.stage == Stage::Ready {
            // If it fails, the abort says why.
            (self.stage, self.opened) = (Stage::Open, Instant::now());
            self.producer.begin_transaction().unwrap_or_else(|_| self.doom());
        }
        self.is_open()
    }

    pub(super) fn doom(&mut self) {
        if self.is_open() {
            self.stage = Stage::Doomed;
            self.waker.wake_by_ref();
        }
    }

    pub(super) fn spoil(&mut self, why: String) {
        self.note_failure(why);
        self.doom();
    }

    /// There was nothing to commit.
    pub(super) fn skip(&mut self) {
        (self.due, self.bytes, self.failing) = (Instant::now() + self.interval, 0, None);
    }

    pub(super) fn commit(&mut self, consumer: &Arc<Consumer>, proposal: Proposal) {
        if self.open() {
            let (producer, consumer) = (Arc::clone(&self.producer), Arc::clone(consumer));
            (self.stage, self.due, self.bytes) = (Stage::Committing, Instant::now() + self.interval, 0);
            self.clerk.give(move || commit(&producer, consumer, proposal).map(Some));
        }
    }

    pub(super) fn poll(&mut self) -> Result<Option<Ending>> {
        let ending = match self.clerk.take() {
            None if self.is_commit_stuck() => return self.abandon_commit(),
            None => None,
            Some(Ok(None)) => {
                self.news = self.news.or((self.stage == Stage::Aborting).then_some(News::Aborted));
                self.stage = Stage::Ready;
                None
            }
            Some(Ok(Some(ending @ Ending::Committed(..)))) => {
                (self.stage, self.news, self.failing) = (Stage::Ready, Some(News::Committed), None);
                self.failed_commits = 0;
                self.resize(self.opened.elapsed() < self.timeout / 4 + self.interval);
                self.metrics.transactions("committed").inc();
                Some(ending)
            }
            Some(Ok(ending)) => {
                self.stage = Stage::Doomed;
                ending
            }
            Some(Err(Setback::Abort(why))) if self.stage == Stage::Committing => {
                debug!("aborting a transaction: {}", Text(&why));
                self.stage = Stage::Doomed;
                self.failed_commits += 1;
                self.note_failure(why);
                None
            }
            Some(Err(Setback::Fatal(code, why))) => return self.replace_producer(code, why),
            Some(Err(Setback::Abort(why) | Setback::Retry(why))) => return self.replace_producer(Code::State, why),
        };
        if self.stage == Stage::Doomed {
            self.metrics.transactions("aborted").inc();
            self.due = Instant::now();
            self.call(Stage::Aborting, |producer, wait| producer.abort_transaction(wait));
        }
        Ok(ending)
    }

    /// Past its time-out the broker is about to abort the transaction, unless it has committed.
    fn is_commit_stuck(&self) -> bool {
        self.stage == Stage::Committing && self.clerk.busy_since().is_some_and(|since| since.elapsed() > self.timeout)
    }

    /// librdkafka can wait for good, whatever the call's time-out, to send offsets to a coordinator that has died.
    /// The call cannot be cancelled, so it is left behind with its producer, which the new one fences.
    fn abandon_commit(&mut self) -> Result<Option<Ending>> {
        self.clerk = Clerk::start("transactions", &self.waker).context("cannot start a thread")?;
        self.replace_producer(Code::OperationTimedOut, "a commit got no answer in time".to_owned())
    }

    fn resize(&mut self, was_quick: bool) {
        self.most_bytes =
            if was_quick { self.most_bytes.saturating_mul(2) } else { self.most_bytes / 2 }.clamp(1, 256 << 20);
    }

    fn note_failure(&mut self, why: String) {
        self.failing = Some((self.failing.take().map_or(Instant::now(), |(since, _)| since), why));
    }

    fn replace_producer(&mut self, code: Code, why: String) -> Result<Option<Ending>> {
        let (code, why) = self.producer.client().fatal_error().unwrap_or((code, why));
        let help = match code {
            Code::TransactionalIdAuthorizationFailed | Code::ClusterAuthorizationFailed => {
                "allow this principal to write the transactional ids that start with `wasm-router.`"
            }
            Code::InvalidTransactionTimeout => "lower `transaction.timeout.ms` to what the broker allows",
            Code::UnsupportedFeature | Code::UnsupportedVersion => "`exactly_once` needs Kafka 2.5 or later",
            _ => {
                warn!("going back to the last commit, with a new producer: {}", Text(&why));
                self.note_failure(why);
                self.most_bytes = self.most_bytes.min(FIRST_BYTES);
                self.resize(false);
                self.producer = client::create(&self.settings.0, &self.settings.1, Inbox::warning())?;
                self.news = Some(News::NewProducer);
                self.metrics.transactions("aborted").inc();
                self.call(Stage::Starting, |producer, wait| producer.init_transactions(wait));
                return Ok(Some(Ending::Rewind));
            }
        };
        self.stage = Stage::Starting;
        bail!(Problem::failed(format!("transactions are refused: {why}")).help(help))
    }

    pub(super) fn trouble(&self) -> Option<String> {
        let waiting = self.clerk.busy_since().filter(|since| since.elapsed() > STALL).map(|_| {
            let hint = "; a cluster of under 3 brokers needs a lower `transaction.state.log.replication.factor`";
            format!("the transaction coordinator does not answer{}", if self.is_starting() { hint } else { "" })
        });
        let failing = self.failing.as_ref().filter(|(since, _)| since.elapsed() > STALL);
        waiting.or(failing.map(|(_, why)| format!("transactions do not commit: {why}")))
    }

    /// An open transaction would hold readers up until it times out.
    pub(super) fn close(&mut self, deadline: Instant) {
        let (producer, is_open) = (Arc::clone(&self.producer), !matches!(self.stage, Stage::Ready | Stage::Starting));
        if is_open {
            self.clerk.dismiss(deadline, move || {
                producer.purge(PurgeConfig::default().queue().inflight());
                let _ = producer.flush(CALL).and_then(|()| producer.abort_transaction(CALL));
            });
        }
    }
}

fn commit(producer: &Producer, consumer: Arc<Consumer>, proposal: Proposal) -> Result<Ending, Setback> {
    let Proposal { commit, membership, expected } = proposal;
    if let Some(topic) = commit.replaced_topic(&consumer).map_err(Setback::Abort)? {
        return Ok(Ending::Replaced(topic));
    }
    // The group fences a member of an old generation, but not one that has rejoined with old work in hand.
    if let Some(expected) = expected {
        let stored = offsets::stored(&consumer, &expected.keys().cloned().collect::<Vec<_>>()).map_err(Setback::of)?;
        if expected.iter().any(|(key, offset)| stored.get(key) != offset.as_ref()) {
            warn!("going back to the last commit, because something else has moved the group's offsets");
            return Ok(Ending::Rewind);
        }
    }
    // If the next call never returns, the consumer must still be able to close.
    drop(consumer);
    let list = commit.list().map_err(Setback::of)?;
    persist(|| membership.send_offsets(producer, &list, CALL))?;
    persist_call(|wait| producer.commit_transaction(wait))?;
    Ok(Ending::Committed(commit, membership.identity()))
}

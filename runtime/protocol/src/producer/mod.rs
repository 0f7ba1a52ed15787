//! The write port and the transactions of the commit port, on whole batches.
//!
//! It encodes each of the core's batches once, or takes its source's compressed bytes, and then holds it through
//! every outage. The core hears of a batch only when it is written, is rejected, or has lost its transaction.

mod encoder;
mod idempotence;
mod outcome;
mod sequencer;
mod transactions;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use router_core::{
    Cluster, CommitError, CommitRequest, Destination, Event, IndexMap, Metrics, Now, Problem, ProduceError, Receipt,
    TopicPartition, WriteEvent, WriteRequest,
};
use router_records::{Codec, StampedBatch};
use tracing::warn;

use self::encoder::{Encoder, oversized};
use self::idempotence::Idempotence;
use self::outcome::{Meaning, meaning};
pub use self::sequencer::MOST_IN_FLIGHT;
use self::sequencer::{Conclusion, Outcome, Sequencer};
use self::transactions::{Goal, Transactions};
pub use self::transactions::{TransactionSettings, refused_state};
use crate::leaders::{Leaders, SILENCE};
use crate::messages::{ProduceRequest, Request, Response};
use crate::outbox::Alarm;
use crate::{Address, Answer, Client, ClusterSettings, Lane, Link, Outbox, Ticket, Unanswered};

/// How long the batches of a doomed transaction have for their answers, which spare it a new epoch.
const WINDING_DOWN: Duration = Duration::from_secs(1);
/// A request on a cut connection can reach its broker this long after the one before it has timed out there.
const STRAY_MARGIN: Duration = Duration::from_secs(5);
/// The least `producer.id.expiration.ms` that it allows for. A broker counts that from its records' timestamps.
const EXPIRY: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct ProduceSettings {
    pub cluster: Cluster,
    /// For every batch, or with `preserves_codec` only for those whose source has none.
    pub codec: Codec,
    pub preserves_codec: bool,
    pub compression_level: Option<u32>,
    /// A record with no timestamp gets the current time, as from any producer.
    pub stamps_undated: bool,
    /// How long a leader waits for its followers.
    pub timeout: Duration,
    /// One larger batch travels alone.
    pub request_bytes: usize,
    /// A larger record is rejected before it is sent. With this, no batch may be sealed.
    pub largest_record: Option<usize>,
    pub transactions: Option<TransactionSettings>,
}

enum Session {
    Idempotent(Idempotence),
    Transactional(Box<Transactions>),
}

/// A request that is being filled.
struct Filling {
    ticket: Ticket,
    batches: Vec<(TopicPartition, StampedBatch)>,
    bytes: usize,
}

pub struct Producer {
    settings: ProduceSettings,
    leaders: Leaders,
    session: Session,
    encoder: Encoder,
    /// Those that have batches, or have had since the last `proceed`.
    active: IndexMap<TopicPartition, Sequencer>,
    idle: IndexMap<TopicPartition, Sequencer>,
    requests: BTreeMap<Ticket, (Address, Vec<TopicPartition>)>,
    events: Vec<Event>,
    last_error: Option<String>,
    /// It sends nothing more.
    has_failed: bool,
}

impl Producer {
    pub fn new(cluster: ClusterSettings, settings: ProduceSettings, metrics: &Arc<Metrics>, now: Instant) -> Self {
        Self {
            session: match settings.transactions.clone() {
                Some(settings) => Session::Transactional(Box::new(Transactions::new(settings, now))),
                None => Session::Idempotent(Idempotence::new(now)),
            },
            settings,
            leaders: Leaders::new(cluster, now),
            encoder: Encoder::new(metrics),
            active: IndexMap::default(),
            idle: IndexMap::default(),
            requests: BTreeMap::new(),
            events: Vec::new(),
            last_error: None,
            has_failed: false,
        }
    }

    pub fn request(&mut self, request: WriteRequest, now: Now) {
        match request {
            WriteRequest::Produce { destination: Destination::Partition { topic, partition, .. }, runs } => {
                let default_timestamp = self.settings.stamps_undated.then_some(now.unix_ms);
                let name = TopicPartition { topic, partition };
                match self.encoder.encode(&runs, default_timestamp, &self.settings) {
                    Ok(batch) => {
                        // A broker keeps a producer for as long as its transaction is open.
                        let age = match self.session {
                            Session::Idempotent(_) => now.unix_ms.saturating_sub(batch.max_timestamp()).max(0),
                            Session::Transactional(_) => 0,
                        };
                        let remembered_until = now.instant + EXPIRY.saturating_sub(Duration::from_millis(age as u64));
                        let rejection = oversized(&runs, self.settings.largest_record);
                        self.sequencer(name, now.instant).push(batch, default_timestamp, remembered_until, rejection);
                    }
                    Err(error) => self.fail_to_compress(&name, &error),
                }
            }
            WriteRequest::Produce { destination: Destination::Stream, .. } => unreachable!("Kafka is not a stream"),
            WriteRequest::Forget(_, topic) => {
                self.leaders.forget(&topic);
                // Its sequences begin at 0 if it comes back, which takes a new epoch.
                match &mut self.session {
                    Session::Idempotent(idempotence) => idempotence.bump(),
                    Session::Transactional(_) => return,
                }
                self.active.retain(|name, sequencer| name.topic != topic || !sequencer.is_empty());
                self.idle.retain(|name, _| name.topic != topic);
            }
        }
    }

    fn sequencer(&mut self, name: TopicPartition, now: Instant) -> &mut Sequencer {
        let wake = |name: &_| self.idle.swap_remove(name).unwrap_or_else(|| Sequencer::new(now));
        self.active.entry(name).or_insert_with_key(wake)
    }

    fn fail_to_compress(&mut self, name: &TopicPartition, error: &io::Error) {
        let problem = Problem::failed(format!("cannot compress a batch for {name}: {error}"));
        self.fail(problem.help("choose another `output.kafka.compression`"));
    }

    /// Takes those requests of the commit port that are for a transaction.
    pub fn request_of_transaction(&mut self, request: CommitRequest, Now { instant: now, unix_ms }: Now) {
        let Session::Transactional(transactions) = &mut self.session else { return };
        match request {
            CommitRequest::Initialize { .. } => {
                transactions.pursue(Goal::Initialize, now);
                self.idle.clear();
                self.active.clear();
                self.events.clear();
            }
            CommitRequest::Begin => transactions.begin(),
            CommitRequest::Commit { offsets, generation, state } => {
                transactions.pursue(Goal::Commit { offsets, generation }, now);
                for batch in state {
                    let name = batch.position(0).topic_partition();
                    match self.encoder.encode_state(&batch, unix_ms, &self.settings) {
                        Ok(batch) => self.sequencer(name, now).push(batch, None, now + EXPIRY, None),
                        Err(error) => self.fail_to_compress(&name, &error),
                    }
                }
            }
            CommitRequest::Abort => transactions.pursue(Goal::Abort, now),
            CommitRequest::Check(_) | CommitRequest::FetchOffsets(_) => {}
        }
    }

    /// Aborts an open transaction, which would hold readers up until it times out. Returns true once there is none.
    pub fn wind_up(&mut self, now: Instant) -> bool {
        let Session::Transactional(transactions) = &mut self.session else { return true };
        let has_failed =
            self.events.iter().any(|event| matches!(event, Event::Commit(router_core::CommitEvent::Failed(_))));
        if transactions.is_begun() && !transactions.has_goal() && !has_failed {
            transactions.pursue(Goal::Abort, now);
        }
        !transactions.is_begun() || !transactions.has_goal()
    }

    pub fn take_events(&mut self, events: &mut Vec<Event>) {
        events.append(&mut self.events);
    }

    fn fail(&mut self, problem: Problem) {
        self.has_failed = true;
        if let Session::Transactional(transactions) = &mut self.session {
            transactions.spoil(CommitError::Refused(problem.clone()));
        }
        self.events.push(Event::Write(WriteEvent::Failed(problem)));
    }

    fn answer(&mut self, name: TopicPartition, result: Result<Receipt, ProduceError>) {
        // The core hears of these only in the answer to its commit.
        if let (true, Session::Transactional(transactions)) = (name.topic.holds_state(), &mut self.session) {
            if let Err(ProduceError::Rejected(rejection)) = result {
                transactions.spoil(refused_state(&name.topic, &rejection.why));
            }
            return;
        }
        let destination =
            Destination::Partition { cluster: self.settings.cluster, partition: name.partition, topic: name.topic };
        let (receipts, error) = (result.iter().copied().collect(), result.err());
        self.events.push(Event::Write(WriteEvent::Produced { destination, receipts, error }));
    }

    fn note_error(&mut self, error: Option<String>) {
        if error != self.last_error {
            self.last_error.clone_from(&error);
            self.events.push(Event::Write(WriteEvent::Trouble(self.settings.cluster, error)));
        }
    }

    fn hear_batch(&mut self, ticket: Ticket, name: TopicPartition, meaning: Meaning, now: Instant) {
        let (outcome, why) = match (meaning, &mut self.session) {
            (Meaning::Batch(outcome, why), _) => (outcome, why),
            (Meaning::Producer(problem), _) => {
                self.fail(problem);
                (Outcome::Failed { may_have_landed: false }, None)
            }
            (Meaning::Transaction(failure), session) => {
                let is_current = self.active.get(&name).is_some_and(|sequencer| sequencer.awaits(ticket));
                if let (Session::Transactional(transactions), true) = (session, is_current) {
                    transactions.spoil(failure);
                }
                (Outcome::Failed { may_have_landed: false }, None)
            }
        };
        let Some(sequencer) = self.active.get_mut(&name) else { return };
        match sequencer.hear(ticket, outcome, now) {
            None => {}
            Some(Conclusion::Written(receipt)) => {
                self.answer(name, Ok(receipt));
                if self.last_error.is_some() && self.active.values().all(|it| it.failures == 0) {
                    self.note_error(None);
                }
            }
            Some(Conclusion::Retry) => {
                sequencer.failures = sequencer.failures.saturating_add(1);
                sequencer.not_before = now + self.leaders.backoff().after(sequencer.failures);
                self.leaders.refresh(&name.topic);
                self.note_error(why);
            }
            Some(Conclusion::Gap) => {
                warn!(
                    "{name} no longer knows what was last written to it; unless it was made again, its brokers may have lost records"
                );
                sequencer.failures = sequencer.failures.saturating_add(1);
                sequencer.not_before = now + self.leaders.backoff().after(sequencer.failures);
                self.renumber(&name);
            }
            Some(Conclusion::Overtaken) => self.fail(
                Problem::failed(format!("{name} took records that follow some which it refused"))
                    .help("start the router again; it resumes at the first record that was not acknowledged"),
            ),
        }
    }

    /// The partition's sequences are no longer to be trusted.
    fn renumber(&mut self, name: &TopicPartition) {
        match &mut self.session {
            Session::Idempotent(idempotence) => {
                idempotence.bump();
                if let Some(sequencer) = self.active.get_mut(name) {
                    sequencer.producer = None;
                }
            }
            Session::Transactional(transactions) => {
                transactions.is_in_doubt = true;
                transactions.spoil(CommitError::Abort(format!("it is not known what {name} has taken")));
            }
        }
    }

    /// Gives back to the core the batches that were rejected, and all those of a transaction that is doomed.
    fn give_back(&mut self, alarm: &mut Alarm, now: Instant) {
        let is_doomed = |session: &Session| matches!(session, Session::Transactional(it) if it.is_doomed());
        for index in 0..self.active.len() {
            let sequencer = &mut self.active[index];
            let has_wound_down = is_doomed(&self.session)
                && sequencer.waiting_since().is_none_or(|since| alarm.has_come(since + WINDING_DOWN, now));
            let error = match sequencer.take_rejection() {
                Some(rejection) => Some(ProduceError::Rejected(rejection)),
                None => (has_wound_down && !sequencer.is_empty()).then_some(ProduceError::TransactionFailed),
            };
            if let Some(mut error) = error {
                let is_in_doubt = sequencer.clear();
                if is_in_doubt {
                    sequencer.strays_until = now + self.settings.timeout + STRAY_MARGIN;
                }
                let name = self.active.keys()[index].clone();
                if is_in_doubt {
                    self.renumber(&name);
                    if is_doomed(&self.session) {
                        error = ProduceError::TransactionFailed;
                        // The partitions before this one have yet to hear of it.
                        alarm.0 = Some(now);
                    }
                }
                self.answer(name, Err(error));
            }
        }
    }

    /// A request costs both sides the same for one partition as for many. So a broker that has several to answer
    /// gets another only if that is well filled.
    fn brokers_to_spare(&mut self, leaders: &[(usize, Address)], now: Instant) -> Vec<Address> {
        let mut ready_bytes = BTreeMap::<&Address, usize>::new();
        for (index, address) in leaders {
            *ready_bytes.entry(address).or_default() += self.active[*index].sendable(now).unwrap_or(0);
        }
        ready_bytes.retain(|address, bytes| {
            let unanswered = self.requests.values().filter(|(asked, _)| asked == *address);
            *bytes < self.settings.request_bytes / 4 && unanswered.count() >= MOST_IN_FLIGHT
        });
        ready_bytes.into_keys().cloned().collect()
    }

    /// Sends one batch of each partition that has one ready. Returns whether there was any.
    fn send_round(&mut self, leaders: &[(usize, Address)], outbox: &mut Outbox, now: Instant) -> bool {
        let (spared, mut filling) = (self.brokers_to_spare(leaders, now), BTreeMap::<Address, Filling>::new());
        for (index, address) in leaders.iter().filter(|(_, address)| !spared.contains(address)) {
            let Some((name, sequencer)) = self.active.get_index_mut(*index) else { continue };
            let Some(size) = sequencer.sendable(now) else { continue };
            let producer = match &mut self.session {
                Session::Idempotent(idempotence) => sequencer.producer.or(idempotence.newest),
                Session::Transactional(transactions) => transactions.producer_for(name),
            };
            let Some(producer) = producer else { continue };
            let is_full = filling.get(address).is_some_and(|it| it.bytes + size > self.settings.request_bytes);
            let full = if is_full { filling.remove(address) } else { None };
            let new = || Filling { ticket: outbox.issue(), batches: Vec::new(), bytes: 0 };
            let request = filling.entry(address.clone()).or_insert_with(new);
            let batch = sequencer.send(producer, self.settings.transactions.is_some(), request.ticket, now);
            request.batches.extend(batch.map(|batch| (name.clone(), batch)));
            request.bytes += size;
            if let Some(full) = full {
                self.send(address.clone(), full, outbox);
            }
        }
        let has_sent = !filling.is_empty();
        for (address, request) in filling {
            self.send(address, request, outbox);
        }
        has_sent
    }

    fn send(&mut self, address: Address, Filling { ticket, batches, .. }: Filling, outbox: &mut Outbox) {
        self.requests.insert(ticket, (address.clone(), batches.iter().map(|(name, _)| name.clone()).collect()));
        let transactional_id = self.settings.transactions.as_ref().map(|it| it.id.clone());
        let request = ProduceRequest { transactional_id, timeout: self.settings.timeout, batches };
        outbox.requests.push((ticket, Link { lane: Lane::Data, address }, Request::Produce(request)));
    }

    /// The partitions that may send now, each as its index in `active` and its leader.
    fn follow_leaders(&mut self, alarm: &mut Alarm, now: Instant) -> Vec<(usize, Address)> {
        let (mut ready, mut error, has_news) = (Vec::new(), None, self.leaders.take_news());
        for (index, (name, sequencer)) in self.active.iter_mut().enumerate() {
            // Most only wait for an answer.
            if has_news || sequencer.has_unsent() {
                let Some((leader, address)) = self.leaders.find(name) else {
                    error.get_or_insert_with(|| self.leaders.explain(&name.topic));
                    continue;
                };
                sequencer.follow(leader.broker, now);
                if alarm.has_come(sequencer.not_before, now) && sequencer.has_unsent() {
                    ready.push((index, address));
                }
            }
            if sequencer.waiting_since().is_some_and(|since| alarm.has_come(since + SILENCE, now)) {
                self.leaders.refresh(&name.topic);
            }
        }
        if error.is_some() {
            self.note_error(error);
        }
        ready
    }
}

impl Client for Producer {
    fn hear(&mut self, ticket: Ticket, answer: Answer, now: Instant) {
        let why = match &mut self.session {
            _ if self.leaders.awaits(ticket) => return self.leaders.hear(answer, now),
            Session::Idempotent(it) if it.asked == Some(ticket) => match it.hear(answer, &mut self.leaders, now) {
                Ok(why) => why,
                Err(problem) => return self.fail(problem),
            },
            Session::Transactional(it) if it.awaits(ticket) => it.hear(answer, &mut self.leaders, now),
            _ => {
                let (_, asked) = self.requests.remove(&ticket).unwrap_or_default();
                let Unanswered { why, was_sent } = match answer {
                    Ok(Response::Produce(answers)) => {
                        for (name, answer) in answers {
                            let meaning = meaning(&name.topic, answer, self.settings.transactions.is_some());
                            self.hear_batch(ticket, name, meaning, now);
                        }
                        Unanswered { why: "the broker's answer leaves it out".to_owned(), was_sent: true }
                    }
                    other => Unanswered::of(other),
                };
                for name in asked {
                    if self.active.get(&name).is_some_and(|sequencer| sequencer.awaits(ticket)) {
                        let meaning = Meaning::Batch(Outcome::Failed { may_have_landed: was_sent }, Some(why.clone()));
                        self.hear_batch(ticket, name, meaning, now);
                    }
                }
                return;
            }
        };
        if why.is_some() {
            self.note_error(why);
        }
    }

    fn proceed(&mut self, outbox: &mut Outbox, now: Instant) -> Option<Instant> {
        let mut alarm = Alarm::default();
        let ready = self.follow_leaders(&mut alarm, now);
        self.give_back(&mut alarm, now);
        if !self.has_failed && !matches!(&self.session, Session::Transactional(it) if it.is_doomed()) {
            while self.send_round(&ready, outbox, now) {}
        }
        self.idle.extend(self.active.extract_if(.., |_, sequencer| sequencer.is_empty()));
        match &mut self.session {
            Session::Idempotent(_) if self.has_failed => {}
            Session::Idempotent(idempotence) => idempotence.proceed(&mut self.leaders, outbox, &mut alarm, now),
            Session::Transactional(transactions) => {
                transactions.proceed(!self.active.is_empty(), &mut self.leaders, outbox, &mut alarm, now);
                self.events.extend(transactions.take_answer().map(Event::Commit));
            }
        }
        self.leaders.proceed(outbox, &mut alarm, now);
        alarm.0
    }
}

//! One worker's consumer: its place in the group, its reads and its commits.
//!
//! Records arrive on a queue of their own. The worker can then stop reading under back-pressure,
//! which stops the fetching too, and still serve the group's queue, so it keeps its partitions.

mod exactly_once;
mod group;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::assignment::{Assignment, Held, Notice};
use super::clerk::Clerk;
use super::client::{self, Consumer, Inbox, Rebalance};
use super::errands::{self, Commit, Done};
use super::native::{Message, Queue};
use super::offsets::{self, Key};
use super::{Plan, STALL, SharedTransactions, properties};
use crate::config::{End, Time};
use crate::flow::{Claim, Event, Input, Position, ResumeAt, Source, Topic};
use crate::problem::Problem;
use crate::telemetry::Metrics;

const LAG_INTERVAL: Duration = Duration::from_millis(500);
/// Well inside the shortest `offsets.retention.minutes`, which is 1.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(20);

/// A rebalance that the group is waiting for this consumer to answer.
enum Pending {
    Assign(Vec<Key>),
    Revoke(Rebalance, Vec<Claim>),
}

pub struct KafkaSource {
    plan: Arc<Plan>,
    plan_revision: Option<u64>,
    /// This worker's index, and how many there are.
    worker: (usize, usize),
    subscription: Vec<Topic>,
    assignment: Assignment,
    pending: Option<Pending>,
    /// `Some` until the group has first given this consumer its share.
    joining_since: Option<Instant>,
    lost_at: Option<Instant>,
    is_stopped: bool,
    prefetch: usize,
    read_size: usize,
    next_commit: Instant,
    next_lag: Instant,
    next_renewal: Instant,
    transactions: Option<SharedTransactions>,
    /// The member and the generation of the last transaction that committed.
    checked_membership: Option<(String, i32)>,
    group_trouble: Option<(Instant, String)>,
    read_trouble: Option<(Instant, String)>,
    metrics: Arc<Metrics>,
    records: Queue,
    events: Queue,
    consumer: Arc<Consumer>,
    clerk: Clerk<Done>,
    waker: Waker,
}

impl KafkaSource {
    /// `prefetch` is in bytes.
    pub fn new(
        plan: &Arc<Plan>,
        worker: (usize, usize),
        prefetch: usize,
        transactions: Option<SharedTransactions>,
        metrics: &Arc<Metrics>,
        waker: &Waker,
    ) -> Result<Self> {
        let config = properties::for_member(&plan.input, prefetch, worker.0);
        let consumer = client::create(&plan.input.connection, &config, Inbox::warning())?;
        plan.report_skips();
        Ok(Self {
            plan: Arc::clone(plan),
            plan_revision: None,
            worker,
            subscription: Vec::new(),
            assignment: Assignment::default(),
            pending: None,
            joining_since: None,
            lost_at: None,
            is_stopped: false,
            prefetch,
            waker: waker.clone(),
            read_size: 1,
            next_commit: Instant::now(),
            next_lag: Instant::now(),
            next_renewal: Instant::now(),
            transactions,
            checked_membership: None,
            group_trouble: None,
            read_trouble: None,
            metrics: Arc::clone(metrics),
            records: Queue::new(&consumer).context("the consumer has no queue")?.waking(waker),
            events: Queue::consumer_events(&consumer).context("the consumer has no queue")?.waking(waker),
            clerk: Clerk::start("clerk", waker).context("cannot start a thread")?,
            consumer,
        })
    }

    fn finish_errand(&mut self, done: Done, events: &mut Vec<Event>) -> Result<()> {
        let failure = match done {
            Done::Commit(commit, Ok(())) => {
                self.note_commit(commit, events);
                None
            }
            Done::Unchecked(why) => Some(format!("cannot commit offsets: {why}")),
            Done::Replaced(topic) => return Err(self.disown(&topic)),
            Done::FetchStored(keys, Ok(stored), ids) => {
                self.resume_rewound(&keys, &stored)?;
                if self.pending.take_if(|pending| matches!(pending, Pending::Assign(new) if *new == keys)).is_some() {
                    Rebalance::Assign(self.take_on(&keys, &stored, &ids)?).answer(&self.consumer)?;
                    self.joining_since = None;
                    self.plan.orphans.note_assignment();
                    self.announce("assigned", &keys);
                }
                None
            }
            Done::Commit(_, Err(error)) => Some(match error.rdkafka_error_code() {
                Some(Code::UnknownMemberId) if !self.plan.input.joins_group() => {
                    "cannot commit offsets: the group has members, and `partitions` needs one that has none".to_owned()
                }
                _ => format!("cannot commit offsets: {}", self.consumer.context().explain(&error)),
            }),
            Done::FetchStored(_, Err(error), _) => {
                Some(format!("cannot read the group's offsets: {}", self.consumer.context().explain(&error)))
            }
        };
        self.group_trouble =
            failure.map(|text| (self.group_trouble.take().map_or(Instant::now(), |(since, _)| since), text));
        Ok(())
    }

    fn note_commit(&mut self, commit: Commit, events: &mut Vec<Event>) {
        let mut moved = Vec::new();
        for (claim, (topic, partition), offset) in commit.offsets {
            let before = self.assignment.get_mut(claim).and_then(|held| {
                held.needs_renewal = false;
                held.committed.replace(offset)
            });
            if before != Some(offset) {
                moved.push(Position { topic, partition, offset });
            }
        }
        if self.plan.input.group.is_some() && !moved.is_empty() {
            events.push(Event::Committed(moved));
        }
    }

    /// Kafka expires each offset of a group without members, counting from its last commit.
    fn renew_offsets(&mut self, now: Instant) {
        let input = &self.plan.input;
        if now >= self.next_renewal && input.group.is_some() && !input.joins_group() && !self.is_stopped {
            self.next_renewal = now + RENEWAL_INTERVAL;
            self.assignment.iter_mut().for_each(|held| held.needs_renewal = true);
        }
    }

    fn disown(&mut self, topic: &Topic) -> anyhow::Error {
        self.assignment.disown(topic);
        Problem::failed(format!("the topic `{topic}` was deleted and made again while it was being read"))
            .help("start the router again with `start: earliest`; nothing of the new topic is committed")
            .into()
    }

    fn fetch_stored(&mut self, keys: Vec<Key>) {
        let consumer = Arc::clone(&self.consumer);
        self.clerk.give(move || errands::fetch_stored(&consumer, keys));
    }

    fn publish_lag(&mut self) {
        for held in self.assignment.iter_mut() {
            let planned = self.plan.partition(&held.key);
            // What is only in an open transaction has not arrived.
            let done = if self.transactions.is_some() { held.committed } else { held.settled };
            let done = done.or(planned.as_ref().map(|partition| partition.first)).unwrap_or(0);
            let high = planned.map(|partition| partition.high).max(held.next);
            self.metrics.set_lag(&held.key.0, held.key.1, high.map(|high| (high - done).max(0)));
        }
    }

    fn heed(&mut self, notice: Notice) -> Result<()> {
        match notice {
            Notice::AtEnd(claim) => {
                if let Some(held) = self.assignment.get_mut(claim) {
                    held.is_paused = true;
                    self.consumer.pause(&offsets::list([(&held.key, Offset::Invalid)])?)?;
                }
            }
            Notice::Outage(text) => self.read_trouble = Some((Instant::now(), text)),
            Notice::OutOfRange(key, offset) => {
                let (low, high) = self
                    .consumer
                    .fetch_watermarks(key.0.as_str(), key.1, STALL)
                    .with_context(|| format!("offset {offset} of `{}` partition {} is out of range", key.0, key.1))?;
                bail!(offsets::out_of_range(&key, offset, low, high));
            }
        }
        Ok(())
    }
}

impl Source for KafkaSource {
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        self.follow_plan()?;
        // Also when it is empty, because this is what shows the group that the worker is alive.
        for _ in 0..self.events.len().max(1) {
            match self.consumer.poll(Duration::ZERO) {
                Some(Ok(_)) => bail!("librdkafka delivered a record on the group's queue"),
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    return self.recover(&error, events);
                }
                // The inbox has logged the others, and librdkafka retries.
                _ => {}
            }
        }
        if let Some(done) = self.clerk.take() {
            self.finish_errand(done, events)?;
        }
        if self.pending.is_none() {
            self.start_rebalance(events);
        }
        if let Some(shared) = self.transactions.clone() {
            self.follow_transactions(&shared, events)?;
        }
        let (now, rewinding) = (Instant::now(), self.assignment.rewinding());
        self.renew_offsets(now);
        match &self.pending {
            Some(Pending::Revoke(_, claims)) if self.is_revoking_lost_partitions() => {
                self.lose(claims.clone(), events)?;
            }
            _ if self.clerk.busy_since().is_some() => {}
            Some(Pending::Assign(keys)) => self.fetch_stored(keys.clone()),
            // Only once the new producer has fenced whoever else could commit.
            _ if !rewinding.is_empty() && !self.is_stopped && !self.awaits_producer() => self.fetch_stored(rewinding),
            _ if self.transactions.is_none() && now >= self.next_commit => self.commit(),
            _ => {}
        }
        if now >= self.next_lag {
            self.next_lag = now + LAG_INTERVAL;
            self.publish_lag();
            self.adopt_orphans();
        }
        Ok(())
    }

    fn read(&mut self, inputs: &mut Vec<Input>) -> Result<()> {
        // Few enough to stay in the processor's cache on their way through the modules.
        const MOST_RECORDS: usize = 512;
        const MOST_BYTES: usize = 256 << 10;
        let awaits_ends =
            matches!(self.plan.input.end, Some(End::At(end)) if end <= Time::now() && !self.plan.knows_ends());
        if self.is_stopped || awaits_ends {
            return Ok(());
        }
        self.follow_plan()?;
        let mut notices = Vec::new();
        // Until something is read or nothing is left, because only an empty queue wakes the worker when it fills.
        while inputs.is_empty() && notices.is_empty() && self.records.len() > 0 {
            let messages = self.records.take(self.read_size.min(self.records.len()));
            // What is read is copied before it counts against the budget, so large records come a few at a time.
            let bytes: usize = messages.iter().map(Message::size).sum();
            self.read_size = (MOST_BYTES * messages.len().max(1) / bytes.max(1)).clamp(1, MOST_RECORDS);
            for run in messages.chunk_by(Message::is_in_partition_of) {
                self.assignment.read(run, inputs, &mut notices)?;
            }
        }
        notices.into_iter().try_for_each(|notice| self.heed(notice))
    }

    fn has_ended(&self) -> bool {
        let has_joined = self.plan_revision.is_some() && self.joining_since.is_none();
        self.is_stopped || (self.plan.input.end.is_some() && has_joined && self.plan.is_done())
    }

    fn stop(&mut self) {
        self.is_stopped = true;
    }

    fn can_replay(&self) -> bool {
        true
    }

    fn advance(&mut self, claim: Claim, resume_at: ResumeAt) {
        if let Some(held) = self.assignment.get_mut(claim).filter(|held| held.settled != Some(resume_at.offset())) {
            held.settled = Some(resume_at.offset());
            // What is in a transaction may yet be read again.
            if self.transactions.is_none() {
                self.plan.settle(&held.key, resume_at.offset());
            }
        }
    }

    fn commit(&mut self) {
        if let Some(shared) = self.transactions.clone() {
            return self.propose(&shared);
        }
        if self.clerk.busy_since().is_some() || self.is_revoking_lost_partitions() {
            return;
        }
        self.next_commit = Instant::now() + self.plan.input.commit_interval;
        let commit = self.assignment.uncommitted();
        if commit.offsets.is_empty() {
            self.group_trouble = None;
        } else {
            let (consumer, stores) = (Arc::clone(&self.consumer), self.plan.input.group.is_some());
            self.clerk.give(move || errands::commit(&consumer, commit, stores));
        }
    }

    fn transaction_due(&self) -> Option<Instant> {
        self.transactions.as_ref().map(|shared| shared.borrow().next_due())
    }

    fn hasten(&mut self) {
        self.transactions.iter().for_each(|shared| shared.borrow_mut().hasten());
    }

    fn is_committed(&self, claim: Claim) -> bool {
        self.plan.input.group.is_none() || !self.assignment.get(claim).is_some_and(Held::is_behind)
    }

    fn is_all_committed(&self) -> bool {
        self.assignment.claims().all(|claim| self.is_committed(claim))
    }

    fn release(&mut self) -> Result<()> {
        let Some(Pending::Revoke(rebalance, claims)) =
            self.pending.take_if(|pending| matches!(pending, Pending::Revoke(..)))
        else {
            return Ok(());
        };
        let released: Vec<Held> = claims.into_iter().filter_map(|claim| self.assignment.remove(claim)).collect();
        rebalance.answer(&self.consumer)?;
        for held in &released {
            self.metrics.set_lag(&held.key.0, held.key.1, None);
            // A pause would outlast the assignment.
            if held.is_paused {
                self.consumer.resume(&offsets::list([(&held.key, Offset::Invalid)])?)?;
            }
        }
        self.announce("gave up", &released.into_iter().map(|held| held.key).collect::<Vec<_>>());
        Ok(())
    }

    fn close(self: Box<Self>, deadline: Instant) {
        let Self { pending, assignment, records, events, consumer, mut clerk, transactions, .. } = *self;
        transactions.into_iter().for_each(|shared| shared.borrow_mut().close(deadline));
        consumer.context().is_closing.store(true, Ordering::Relaxed);
        let pending = pending.map(|pending| match pending {
            Pending::Revoke(rebalance, _) => rebalance,
            Pending::Assign(_) => Rebalance::Assign(rdkafka::TopicPartitionList::new()),
        });
        let queued = std::mem::take(&mut *consumer.context().rebalances.lock());
        // Closing waits for these answers, whatever comes of them.
        pending.iter().chain(&queued).for_each(|rebalance| drop(rebalance.answer(&consumer)));
        drop((assignment, records, events));
        // As the last owner, the clerk leaves the group, which has no deadline of its own.
        clerk.dismiss(deadline, move || drop(consumer));
    }

    fn trouble(&self) -> Option<String> {
        let is_long = |since: &Instant| since.elapsed() > STALL;
        let group = self.group_trouble.as_ref().filter(|(since, _)| is_long(since)).map(|(_, text)| text.clone());
        let read = self.read_trouble.as_ref().filter(|(at, _)| !is_long(at)).map(|(_, text)| text.clone());
        let coordinator =
            self.clerk.busy_since().filter(is_long).map(|_| "the group's coordinator does not answer".to_owned());
        let joining = self.joining_since.filter(is_long).map(|_| {
            "waiting for the group to assign partitions; after a crash, that takes up to `session.timeout.ms`"
                .to_owned()
        });
        let transactions = self.transactions.as_ref().and_then(|shared| shared.borrow().trouble());
        self.plan.trouble().or(transactions).or(group).or(read).or(coordinator).or(joining)
    }

    fn is_joining(&self) -> bool {
        // A static member stays in its group on purpose.
        self.joining_since.is_some()
            && properties::instance_id(&self.plan.input).is_none()
            && self.plan.trouble().is_none()
    }

    fn is_starting(&self) -> bool {
        self.joining_since.is_some() || self.awaits_producer()
    }
}

//! Writes copies to Kafka, in one round at a time for each partition.
//!
//! A round must reach the broker as a single batch: if librdkafka sent half of it early and
//! that half were refused, the other half would land ahead of it. So a partition is paused
//! while its round is handed over.
//!
//! A failed round spoils its transaction. The sink then carries on in transactions that it will abort,
//! until every copy has been taken once or blamed, and only then sends them all again.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::TopicPartitionList;
use rdkafka::producer::Producer as _;

use super::client::{self, Inbox, Producer};
use super::native::{self, Queue, TopicHandle};
use super::route::{Round, Route};
use super::transaction::{News, SharedTransactions};
use super::{Directory, STALL, properties};
use crate::config::{Compression, Time};
use crate::flow::{Outcome, RoundLimits, Sink, Target, Topic, Write};
use crate::problem::Problem;
use crate::telemetry::Metrics;

#[derive(Clone)]
pub struct SinkSettings {
    pub compression: Compression,
    /// The most that librdkafka may hold its own copy of.
    pub max_bytes_out: usize,
    /// A record with no timestamp gets the current time, as from any producer.
    pub stamps_undated: bool,
    pub transactions: Option<SharedTransactions>,
}

pub struct KafkaSink {
    routes: Vec<Route>,
    /// For each topic, the index in `routes` of each partition.
    topics: HashMap<Topic, HashMap<i32, usize>>,
    last_route: usize,
    /// The routes of forgotten topics, whose indexes can be given again.
    vacant: Vec<usize>,
    /// The routes that hold copies.
    busy: Vec<usize>,
    /// Those whose round has all its reports.
    finished: Vec<usize>,
    linger: Duration,
    limits: RoundLimits,
    bytes_out: usize,
    /// A round has failed, and what was written since the last commit must be written again.
    is_probing: bool,
    settings: SinkSettings,
    events: Queue,
    producer: Arc<Producer>,
    directory: Arc<Directory>,
    metrics: Arc<Metrics>,
    waker: Waker,
}

impl KafkaSink {
    pub fn new(
        directory: &Arc<Directory>,
        settings: SinkSettings,
        metrics: &Arc<Metrics>,
        waker: &Waker,
    ) -> Result<Self> {
        let connection = &directory.connection;
        let producer = match &settings.transactions {
            Some(transactions) => Arc::clone(&transactions.borrow().producer),
            None => client::create(
                connection,
                &properties::for_producer(connection, settings.compression),
                Inbox::warning(),
            )?,
        };
        let (linger, limits) = properties::batching(connection);
        Ok(Self {
            routes: Vec::new(),
            topics: HashMap::new(),
            last_route: 0,
            vacant: Vec::new(),
            busy: Vec::new(),
            finished: Vec::new(),
            linger,
            limits,
            bytes_out: 0,
            is_probing: false,
            settings,
            events: Queue::producer_events(&producer).context("the producer has no queue")?.waking(waker),
            producer,
            directory: Arc::clone(directory),
            metrics: Arc::clone(metrics),
            waker: waker.clone(),
        })
    }

    /// `size` is that of the copy which is about to be queued there.
    fn route(&mut self, target: Target<'_>, size: usize) -> &mut Route {
        let (Some(topic), Some(partition)) = (target.topic, target.partition) else {
            unreachable!("a copy for Kafka has a topic and a partition");
        };
        if !self.routes.get(self.last_route).is_some_and(|last| last.partition == partition && last.topic == *topic) {
            let known = self.topics.get(topic).and_then(|partitions| partitions.get(&partition)).copied();
            self.last_route = known.unwrap_or_else(|| self.open_route(topic, partition));
        }
        if let Some(mut transactions) = self.settings.transactions.as_ref().map(|shared| shared.borrow_mut()) {
            (transactions.is_complete, transactions.bytes) = (false, transactions.bytes + size);
        }
        let route = &mut self.routes[self.last_route];
        if route.lane.is_empty() {
            self.busy.push(self.last_route);
        }
        if !route.lane.has_waiting() {
            route.queued = Instant::now();
        }
        route
    }

    fn open_route(&mut self, topic: &Topic, partition: i32) -> usize {
        const BATCH_HEADER: usize = 128;
        let partitions = self.topics.entry(topic.clone()).or_default();
        let sibling = partitions.values().next().and_then(|&index| self.routes[index].handle.clone());
        let index = self.vacant.pop().unwrap_or(self.routes.len());
        partitions.insert(partition, index);
        let most = self.directory.entry(topic).and_then(|entry| entry.facts?.max_batch_bytes);
        let bytes = self.limits.bytes.min(most.map_or(usize::MAX, |most| most.saturating_sub(BATCH_HEADER)));
        let handle = sibling.or_else(|| TopicHandle::new(&self.producer, topic).map(Rc::new));
        let route = Route::new(topic, partition, handle, RoundLimits { bytes, ..self.limits });
        match self.routes.get_mut(index) {
            Some(vacant) => *vacant = route,
            None => self.routes.push(route),
        }
        index
    }

    /// Takes the routes whose round is due, each with its length, and says when the next will be.
    fn due_rounds(&mut self, now: Instant, hurry: bool) -> (Vec<(usize, usize)>, Option<Instant>) {
        let (mut rounds, mut next_due) = (Vec::new(), None::<Instant>);
        let mut is_full = false;
        for &index in &self.busy {
            let route = &mut self.routes[index];
            let due = match route.postponed {
                _ if route.is_out() => continue,
                Some((_, until)) => until,
                None if hurry || route.lane.has_full_round() => now,
                None => route.queued + self.linger,
            };
            if due > now {
                next_due = Some(next_due.map_or(due, |next| next.min(due)));
            } else if self.bytes_out >= self.settings.max_bytes_out {
                is_full = true;
            } else {
                let (length, bytes) = route.lane.next_round();
                route.round_bytes = bytes;
                self.bytes_out += bytes;
                rounds.push((index, length));
            }
        }
        if is_full {
            // Those that had to wait go first next time.
            self.busy.sort_by_key(|index| rounds.iter().any(|(sent, _)| sent == index));
        }
        (rounds, next_due)
    }

    fn hand_over(&mut self, index: usize, length: usize, now: Instant) -> Result<()> {
        let stamp = self.settings.stamps_undated.then(|| Time::now().0);
        let is_over = self.routes[index].hand_over(index, length, stamp, now)?;
        self.finished.extend(is_over.then_some(index));
        Ok(())
    }

    fn hand_over_whole(&mut self, rounds: &[(usize, usize)], now: Instant) -> Result<()> {
        let mut partitions = TopicPartitionList::with_capacity(rounds.len());
        for route in rounds.iter().map(|&(index, _)| &self.routes[index]) {
            partitions.add_partition(route.topic.as_str(), route.partition);
        }
        native::pause(&self.producer, &mut partitions);
        // A partition that librdkafka does not know yet cannot be paused.
        let handed = rounds.iter().zip(partitions.elements()).try_for_each(|(&(index, length), paused)| {
            self.hand_over(index, if paused.error().is_ok() { length } else { 1 }, now)
        });
        native::resume(&self.producer, &mut partitions);
        for route in rounds.iter().map(|&(index, _)| &self.routes[index]) {
            route.handle.iter().for_each(|handle| handle.discard_pause_markers(route.partition));
        }
        handed
    }

    /// librdkafka holds a deleted topic's round without a word, so the directory is asked.
    fn why_stalled(&self, topic: &Topic) -> String {
        let absence = self.directory.entry(topic).and_then(|entry| entry.absence).map(|problem| problem.message);
        let error = || self.producer.context().last_error().map(|(_, why)| why);
        absence.or_else(error).unwrap_or_else(|| "the broker does not acknowledge them".to_owned())
    }

    /// Copies that were placed before a topic was made again, smaller, would wait for ever.
    fn check_stalled_partitions(&self, now: Instant) -> Result<()> {
        let is_stalled = |route: &&Route| route.postponed.is_some() || route.is_unanswered(now);
        for Route { topic, partition, .. } in self.busy.iter().map(|&index| &self.routes[index]).filter(is_stalled) {
            let entry = self.directory.entry(topic);
            if entry.as_ref().is_none_or(|entry| entry.checked.elapsed() > STALL) {
                self.directory.ask(topic, None);
            }
            let count = entry.and_then(|entry| entry.facts).map(|facts| facts.partitions);
            if let Some(count) = count.filter(|&count| count <= *partition as u32) {
                let message = format!(
                    "`{topic}` now has {count} partitions, and copies are waiting for its partition {partition}"
                );
                bail!(
                    Problem::failed(message).help("add partitions to it, or start the router again to place them anew")
                );
            }
        }
        Ok(())
    }

    fn finish_round(&mut self, index: usize, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let route = &mut self.routes[index];
        self.bytes_out -= route.round_bytes;
        let round = route.finish_round();
        match (&self.settings.transactions, &round) {
            (None, _) => outcomes.extend(route.take_written()),
            (Some(_), Ok(Round::Written)) => {}
            (Some(transactions), _) => {
                transactions.borrow_mut().spoil(format!("`{}` does not take its copies", route.topic));
                route.lane.hold_size();
                self.is_probing = true;
            }
        }
        match round? {
            Round::Written => self.metrics.observe_delivery(route.round_queued.elapsed()),
            Round::Refused(rejected) => outcomes.extend(rejected),
            // Asking is what refreshes the producer's own view of the topic; the answer is not needed.
            Round::Postponed => {
                let _ = self.producer.client().fetch_metadata(Some(route.topic.as_str()), Duration::from_millis(2));
            }
        }
        route.lane.shrink();
        if route.lane.is_empty() {
            self.busy.retain(|&busy| busy != index);
        }
        Ok(())
    }

    fn restore(&mut self) {
        self.routes.iter_mut().for_each(Route::restore);
        self.busy = (0..self.routes.len()).filter(|&index| !self.routes[index].lane.is_empty()).collect();
        self.is_probing = false;
    }

    /// Acts on how the last transaction ended, and tells the next whether it has all the copies.
    fn follow_transactions(&mut self, shared: &SharedTransactions, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let news = shared.borrow_mut().news.take();
        match news {
            Some(News::Committed) => {
                self.routes.iter_mut().for_each(|route| route.lane.ease_size());
                outcomes.extend(self.routes.iter_mut().filter_map(Route::take_written));
            }
            Some(News::Aborted) if !self.is_probing => self.restore(),
            Some(News::NewProducer) => {
                *self = Self::new(&self.directory, self.settings.clone(), &self.metrics, &self.waker)?
            }
            _ => {}
        }
        let mut transactions = shared.borrow_mut();
        if self.is_probing && self.busy.is_empty() && transactions.is_settled() {
            if transactions.is_open() { transactions.doom() } else { self.restore() }
        }
        transactions.is_complete = self.busy.is_empty() && !self.is_probing;
        Ok(())
    }
}

impl Sink for KafkaSink {
    fn send(&mut self, target: Target<'_>, write: Write) {
        let size = write.wire_size();
        self.route(target, size).lane.push(write, size);
    }

    fn resend(&mut self, target: Target<'_>, write: Write) {
        let size = write.wire_size();
        self.route(target, size).lane.push_front(write, size);
    }

    fn flush(&mut self, now: Instant, hurry: bool) -> Result<Option<Instant>> {
        self.check_stalled_partitions(now)?;
        if self.busy.is_empty() || self.settings.transactions.as_ref().is_some_and(|it| !it.borrow_mut().open()) {
            return Ok(None);
        }
        let (mut rounds, next_due) = self.due_rounds(now, hurry);
        rounds.sort_by_key(|&(_, length)| length == 1);
        let (large, single) = rounds.split_at(rounds.partition_point(|&(_, length)| length > 1));
        single.iter().try_for_each(|&(index, _)| self.hand_over(index, 1, now))?;
        if !large.is_empty() {
            self.hand_over_whole(large, now)?;
        }
        Ok(if self.finished.is_empty() { next_due } else { Some(now) })
    }

    fn poll(&mut self, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let (mut reports, has_events) = (Vec::new(), self.events.len() > 0);
        if has_events {
            self.events.serve(self.producer.context(), &mut reports);
        }
        for report in reports {
            let index = report.tag;
            self.finished.extend(self.routes[index].hear(report).then_some(index));
        }
        while let Some(index) = self.finished.pop() {
            self.finish_round(index, outcomes)?;
        }
        let fatal = has_events.then(|| self.producer.client().fatal_error()).flatten();
        match (self.settings.transactions.clone(), fatal) {
            (Some(shared), _) => self.follow_transactions(&shared, outcomes),
            (None, Some((_, reason))) => bail!(
                Problem::failed(format!("the producer cannot go on: {reason}"))
                    .help("start the router again; it resumes at the first record that was not acknowledged")
            ),
            (None, None) => Ok(()),
        }
    }

    fn abandon(&mut self, doomed: &dyn Fn(&Write) -> bool) {
        for route in &mut self.routes {
            let is_in_transaction = |route: &Route| {
                route.written.iter().map(|(write, _)| write).chain(route.lane.front(route.lane.out())).any(doomed)
            };
            if let Some(transactions) = self.settings.transactions.as_ref().filter(|_| is_in_transaction(route)) {
                transactions.borrow_mut().doom();
                route.written.retain(|(write, _)| !doomed(write));
                route.lane.postponed();
            }
            route.lane.abandon(doomed);
        }
        self.busy.retain(|&index| !self.routes[index].lane.is_empty());
    }

    fn forget(&mut self, topic: &Topic) -> bool {
        let indexes: Vec<usize> = self.topics.get(topic).into_iter().flat_map(HashMap::values).copied().collect();
        let is_in_use = |route: &Route| route.is_out() || !route.lane.is_empty() || !route.written.is_empty();
        if indexes.iter().any(|&index| is_in_use(&self.routes[index])) {
            return false;
        }
        for &index in &indexes {
            self.routes[index].handle = None;
        }
        self.topics.remove(topic);
        self.vacant.extend(indexes);
        self.last_route = usize::MAX;
        true
    }

    fn backlog(&self, topic: &Topic, partition: i32) -> usize {
        let index = self.topics.get(topic).and_then(|partitions| partitions.get(&partition));
        index.map_or(0, |&index| self.routes[index].lane.bytes())
    }

    fn trouble(&self, now: Instant) -> Option<String> {
        self.busy.iter().map(|&index| &self.routes[index]).find_map(|route| {
            let why = match route.postponed {
                Some((rdkafka::error::RDKafkaErrorCode::MessageTimedOut, _)) => self.why_stalled(&route.topic),
                Some((code, _)) => {
                    client::absence(&route.topic, code).map_or(code.to_string(), |problem| problem.message)
                }
                None if route.is_unanswered(now) => self.why_stalled(&route.topic),
                None => return None,
            };
            Some(format!("writes to `{}` are waiting: {why}", route.topic))
        })
    }
}

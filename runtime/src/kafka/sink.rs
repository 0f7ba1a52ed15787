//! Writes copies to Kafka, in one round at a time for each partition.
//!
//! A round must reach the broker as a single batch: if librdkafka sent half of it early and
//! that half were refused, the other half would land ahead of it. So a partition is paused
//! while its round is handed over.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::TopicPartitionList;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;

use super::client::{self, Inbox, Producer, Report};
use super::native::{self, Queue, TopicHandle};
use super::{Directory, properties};
use crate::config::{Compression, Time};
use crate::flow::{Lane, Outcome, Receipt, RoundLimits, Sink, Target, Topic, Write};
use crate::problem::Problem;
use crate::telemetry::Metrics;

/// A round that is out for longer than this is reported.
const STALL: Duration = Duration::from_secs(5);
const BACKOFF: Duration = Duration::from_millis(250);

struct Route {
    topic: Topic,
    partition: i32,
    handle: Option<Rc<TopicHandle>>,
    lane: Lane<Write>,
    /// When the oldest copy that is not out was queued.
    queued: Instant,
    /// The same for the round that is out, and when it left.
    round_queued: Instant,
    round_left: Instant,
    round_bytes: usize,
    results: Vec<Result<Receipt, Code>>,
    /// Why the last round was put off, and until when.
    postponed: Option<(Code, Instant)>,
}

impl Route {
    fn is_unanswered(&self, now: Instant) -> bool {
        self.lane.out() > 0 && now.duration_since(self.round_left) > STALL
    }
}

pub struct KafkaSink {
    routes: Vec<Route>,
    /// For each topic, the index in `routes` of each partition.
    topics: HashMap<Topic, HashMap<i32, usize>>,
    last_route: usize,
    /// The routes that hold copies.
    busy: Vec<usize>,
    /// Those whose round has all its results.
    finished: Vec<usize>,
    linger: Duration,
    limits: RoundLimits,
    /// librdkafka holds its own copy of these.
    bytes_out: usize,
    max_bytes_out: usize,
    stamps_undated: bool,
    events: Queue,
    producer: Arc<Producer>,
    directory: Arc<Directory>,
    metrics: Arc<Metrics>,
}

impl KafkaSink {
    /// With `stamps_undated`, a record with no timestamp gets the current time, as from any producer.
    pub fn new(
        directory: &Arc<Directory>,
        compression: Compression,
        max_bytes_out: usize,
        stamps_undated: bool,
        metrics: &Arc<Metrics>,
        waker: &Waker,
    ) -> Result<Self> {
        let producer = client::create(&properties::for_producer(&directory.connection, compression), Inbox::warning())?;
        let (linger, limits) = properties::batching(&directory.connection);
        Ok(Self {
            routes: Vec::new(),
            topics: HashMap::new(),
            last_route: 0,
            busy: Vec::new(),
            finished: Vec::new(),
            linger,
            limits,
            bytes_out: 0,
            max_bytes_out,
            stamps_undated,
            events: Queue::producer_events(&producer).context("the producer has no queue")?.waking(waker),
            producer,
            directory: Arc::clone(directory),
            metrics: Arc::clone(metrics),
        })
    }

    fn route(&mut self, target: Target<'_>) -> &mut Route {
        let (Some(topic), Some(partition)) = (target.topic, target.partition) else {
            unreachable!("a copy for Kafka has a topic and a partition");
        };
        if !self.routes.get(self.last_route).is_some_and(|last| last.partition == partition && last.topic == *topic) {
            let known = self.topics.get(topic).and_then(|partitions| partitions.get(&partition)).copied();
            self.last_route = known.unwrap_or_else(|| self.open_route(topic, partition));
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
        partitions.insert(partition, self.routes.len());
        let most = self.directory.entry(topic).and_then(|entry| entry.facts?.max_batch_bytes);
        let bytes = self.limits.bytes.min(most.map_or(usize::MAX, |most| most.saturating_sub(BATCH_HEADER)));
        let now = Instant::now();
        self.routes.push(Route {
            handle: sibling.or_else(|| TopicHandle::new(&self.producer, topic).map(Rc::new)),
            topic: topic.clone(),
            partition,
            lane: Lane::new(RoundLimits { bytes, ..self.limits }),
            queued: now,
            round_queued: now,
            round_left: now,
            round_bytes: 0,
            results: Vec::new(),
            postponed: None,
        });
        self.routes.len() - 1
    }

    /// Takes the routes whose round is due, each with its length, and says when the next will be.
    fn due_rounds(&mut self, now: Instant, hurry: bool) -> (Vec<(usize, usize)>, Option<Instant>) {
        let (mut rounds, mut next_due) = (Vec::new(), None::<Instant>);
        let mut is_full = false;
        for &index in &self.busy {
            let route = &mut self.routes[index];
            let due = match route.postponed {
                _ if route.lane.out() > 0 => continue,
                Some((_, until)) => until,
                None if hurry || route.lane.has_full_round() => now,
                None => route.queued + self.linger,
            };
            if due > now {
                next_due = Some(next_due.map_or(due, |next| next.min(due)));
            } else if self.bytes_out >= self.max_bytes_out {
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
        let route = &mut self.routes[index];
        let handle =
            route.handle.as_ref().with_context(|| format!("librdkafka refuses the topic `{}`", route.topic))?;
        // Left out, librdkafka would use the current time.
        let undated = if self.stamps_undated { Time::now().0 } else { -1 };
        let mut accepted = 0;
        let handed = route.lane.front(length).try_for_each(|write| {
            let view = write.view();
            handle.produce(route.partition, &view, view.timestamp().unwrap_or(undated), index).map(|()| accepted += 1)
        });
        if let (Err(code), 0) = (handed, accepted) {
            route.results.push(Err(code));
            self.finished.push(index);
        }
        route.lane.sent(accepted.max(1));
        (route.round_queued, route.round_left) = (route.queued, now);
        Ok(())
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
            if let Some(count) = entry
                .and_then(|entry| entry.facts)
                .map(|facts| facts.partitions)
                .filter(|&count| count <= *partition as u32)
            {
                bail!(
                    Problem::failed(format!(
                        "`{topic}` now has {count} partitions, and copies are waiting for its partition {partition}"
                    ))
                    .help("add partitions to it, or start the router again to place them anew")
                );
            }
        }
        Ok(())
    }

    fn finish_round(&mut self, index: usize, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let route = &mut self.routes[index];
        let (topic, partition) = (route.topic.clone(), route.partition);
        self.bytes_out -= route.round_bytes;
        let results = std::mem::take(&mut route.results);
        let written = results.iter().take_while(|result| result.is_ok()).count();
        if results[written..].iter().any(Result::is_ok) {
            bail!("`{topic}` partition {partition} took records that follow one that it refused");
        }
        if written > 0 {
            let writes = route.lane.written(written).zip(results.iter().flatten().copied()).collect();
            outcomes.push(Outcome::Written { topic: Some(topic.clone()), partition: Some(partition), writes });
            self.metrics.observe_delivery(route.round_queued.elapsed());
        }
        route.postponed = None;
        match results.get(written).and_then(|result| result.err()).map(|code| (code, blame(code))) {
            None => {}
            Some((code, Blame::Record { too_large })) => {
                let error = format!("the broker refused it: {code}");
                outcomes.extend(route.lane.refused(too_large).map(|write| Outcome::Rejected {
                    topic,
                    partition,
                    write,
                    error,
                    too_large,
                }));
            }
            Some((code, Blame::Outage)) => {
                route.lane.postponed();
                route.postponed = Some((code, Instant::now() + BACKOFF));
                // Asking is what refreshes the producer's own view of the topic; the answer is not needed.
                let _ = self.producer.client().fetch_metadata(Some(topic.as_str()), Duration::from_millis(2));
            }
            Some((code, Blame::Setup(help))) => {
                route.lane.postponed();
                bail!(Problem::failed(format!("`{topic}` refuses every write: {code}")).help(help));
            }
        }
        route.lane.shrink();
        if route.lane.is_empty() {
            self.busy.retain(|&busy| busy != index);
        }
        Ok(())
    }
}

enum Blame {
    Record { too_large: bool },
    Outage,
    Setup(&'static str),
}

fn blame(code: Code) -> Blame {
    match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => Blame::Record { too_large: true },
        Code::InvalidRecord | Code::InvalidTimestamp | Code::InvalidMessage | Code::InvalidDifferentRecord => {
            Blame::Record { too_large: false }
        }
        Code::UnsupportedCompressionType => {
            Blame::Setup("set `output.kafka.compression` to a codec that the broker takes, or `none`")
        }
        Code::UnsupportedForMessageFormat | Code::UnsupportedVersion | Code::UnsupportedFeature => {
            Blame::Setup("the router needs Kafka 0.11 or later, with its message format")
        }
        _ => Blame::Outage,
    }
}

impl Sink for KafkaSink {
    fn send(&mut self, target: Target<'_>, write: Write) {
        let size = write.wire_size();
        self.route(target).lane.push(write, size);
    }

    fn resend(&mut self, target: Target<'_>, write: Write) {
        let size = write.wire_size();
        self.route(target).lane.push_front(write, size);
    }

    fn flush(&mut self, now: Instant, hurry: bool) -> Result<Option<Instant>> {
        self.check_stalled_partitions(now)?;
        let (mut rounds, next_due) = self.due_rounds(now, hurry);
        rounds.sort_by_key(|&(_, length)| length == 1);
        let (large, single) = rounds.split_at(rounds.partition_point(|&(_, length)| length > 1));
        single.iter().try_for_each(|&(index, _)| self.hand_over(index, 1, now))?;
        if !large.is_empty() {
            let mut partitions = TopicPartitionList::with_capacity(large.len());
            for route in large.iter().map(|&(index, _)| &self.routes[index]) {
                partitions.add_partition(route.topic.as_str(), route.partition);
            }
            native::pause(&self.producer, &mut partitions);
            // A partition that librdkafka does not know yet cannot be paused.
            let handed = large.iter().zip(partitions.elements()).try_for_each(|(&(index, length), paused)| {
                self.hand_over(index, if paused.error().is_ok() { length } else { 1 }, now)
            });
            native::resume(&self.producer, &mut partitions);
            for route in large.iter().map(|&(index, _)| &self.routes[index]) {
                route.handle.iter().for_each(|handle| handle.discard_pause_markers(route.partition));
            }
            handed?;
        }
        Ok(if self.finished.is_empty() { next_due } else { Some(now) })
    }

    fn poll(&mut self, outcomes: &mut Vec<Outcome>) -> Result<()> {
        if self.events.len() == 0 && self.finished.is_empty() {
            return Ok(());
        }
        while self.events.len() > 0 {
            self.producer.poll(Duration::ZERO);
        }
        for Report { tag, result } in self.producer.context().reports.lock().drain(..) {
            let route = &mut self.routes[tag];
            route.results.push(result);
            if route.results.len() == route.lane.out() {
                self.finished.push(tag);
            }
        }
        while let Some(index) = self.finished.pop() {
            self.finish_round(index, outcomes)?;
        }
        if let Some((_, reason)) = self.producer.client().fatal_error() {
            bail!(
                Problem::failed(format!("the producer cannot go on: {reason}"))
                    .help("start the router again; it resumes at the first record that was not acknowledged")
            );
        }
        Ok(())
    }

    fn abandon(&mut self, doomed: &dyn Fn(&Write) -> bool) {
        self.busy.retain(|&index| {
            self.routes[index].lane.abandon(doomed);
            !self.routes[index].lane.is_empty()
        });
    }

    fn backlog(&self, topic: &Topic, partition: i32) -> usize {
        let index = self.topics.get(topic).and_then(|partitions| partitions.get(&partition));
        index.map_or(0, |&index| self.routes[index].lane.bytes())
    }

    fn trouble(&self, now: Instant) -> Option<String> {
        self.busy.iter().map(|&index| &self.routes[index]).find_map(|route| {
            let why = match route.postponed {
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

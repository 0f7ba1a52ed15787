//! The read port and the group port on Kafka: one worker's consumer.
//!
//! librdkafka is the member of the group, and the records come from the router's own fetcher or on a queue of their
//! own. Either way the worker can stop reading under back-pressure, which stops the fetching too, and still serve the
//! group's queue, so it keeps its partitions.

mod batches;
mod fetch_state;
mod group;
mod librdkafka;
mod positions;
mod static_member;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{Offset, TopicPartitionList};
use router_config::{End, Time};
use router_core::{
    Event, Fetched, GroupEvent, InputStatus, Metrics, PATIENCE, Position, Problem, ReadEvent, ReadRequest, Topic,
    TopicPartition,
};

use self::batches::BatchFetcher;
use self::fetch_state::{FetchState, Interruption};
use self::group::PendingRebalance;
use self::librdkafka::Messages;
use self::positions::Located;
use super::call_thread::CallThread;
use super::client::{self, Consumer, Inbox, Rebalance};
use super::native::{Membership, Queue};
use super::offsets::{self, TopicIds};
use super::{InputTopics, Sockets, properties};

const LAG_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct ConsumerSettings {
    pub worker: usize,
    pub workers: usize,
    pub prefetch_bytes: usize,
    pub is_transactional: bool,
    pub uses_batches: bool,
}

pub struct KafkaConsumer {
    settings: ConsumerSettings,
    topics: Arc<InputTopics>,
    topics_revision: Option<u64>,
    subscription: Vec<Topic>,
    assigned: BTreeMap<TopicPartition, FetchState>,
    rebalance: Option<PendingRebalance>,
    /// `Some` until the group has first answered this consumer.
    joining_since: Option<Instant>,
    /// When it last lost its session.
    lost_at: Option<Instant>,
    /// That of a static member, as it was last seen. It is empty while it joins, and `None` for other members.
    member_id: Option<String>,
    is_stopped: bool,
    has_ended: bool,
    /// The size of the `Fetch` that has no answer yet.
    wanted_bytes: Option<usize>,
    /// A partition that cannot be read on, and the offset that it does not hold.
    out_of_range: Option<(TopicPartition, i64)>,
    next_lag: Instant,
    group_trouble: Option<(Instant, String)>,
    read_trouble: Option<(Instant, String)>,
    status: InputStatus,
    /// The first error of a request, which the next poll reports.
    failure: Option<anyhow::Error>,
    metrics: Arc<Metrics>,
    /// `None` if librdkafka fetches.
    batches: Option<BatchFetcher>,
    messages: Messages,
    group_events: Queue,
    pub(super) client: Arc<Consumer>,
    calls: CallThread<Located>,
    waker: Waker,
}

impl KafkaConsumer {
    pub fn new(
        topics: &Arc<InputTopics>,
        settings: ConsumerSettings,
        metrics: &Arc<Metrics>,
        waker: &Waker,
    ) -> Result<Self> {
        let config = properties::for_member(&topics.input, settings.prefetch_bytes, settings.worker);
        let client = client::create(&topics.input.connection, &config, Inbox::warning())?;
        let own_fetcher = || BatchFetcher::new(&topics.input, settings.prefetch_bytes, metrics, waker);
        topics.report_skips();
        Ok(Self {
            settings,
            topics: Arc::clone(topics),
            topics_revision: None,
            subscription: Vec::new(),
            assigned: BTreeMap::new(),
            rebalance: None,
            joining_since: None,
            lost_at: None,
            member_id: properties::instance_id(&topics.input)
                .filter(|_| topics.input.joins_group())
                .map(|_| String::new()),
            is_stopped: false,
            has_ended: false,
            wanted_bytes: None,
            out_of_range: None,
            next_lag: Instant::now(),
            group_trouble: None,
            read_trouble: None,
            status: InputStatus::default(),
            failure: None,
            metrics: Arc::clone(metrics),
            batches: settings.uses_batches.then(own_fetcher).transpose()?,
            messages: Messages::new(Queue::new(&client).context("the consumer has no queue")?.waking(waker)),
            group_events: Queue::consumer_events(&client).context("the consumer has no queue")?.waking(waker),
            calls: CallThread::start("offsets", waker)?,
            client,
            waker: waker.clone(),
        })
    }

    pub fn request(&mut self, request: ReadRequest) {
        let result = self.try_request(request);
        self.note(result);
    }

    fn note(&mut self, result: Result<()>) {
        self.failure = self.failure.take().or(result.err());
    }

    fn try_request(&mut self, request: ReadRequest) -> Result<()> {
        match request {
            ReadRequest::Fetch { max_bytes, prefetch } => {
                self.wanted_bytes = Some(max_bytes);
                if let Some(batches) = &mut self.batches {
                    batches.fetcher.prefetch = prefetch;
                }
            }
            ReadRequest::Pause(partition) => self.pause(&partition)?,
            ReadRequest::Resume(partition) => self.resume(&partition)?,
            ReadRequest::Progress(positions) => {
                for position in positions {
                    let partition = position.topic_partition();
                    self.topics.settle(&partition, position.offset);
                    if let Some(state) = self.assigned.get_mut(&partition) {
                        state.done = Some(position.offset);
                    }
                }
            }
            ReadRequest::Stop => self.is_stopped = true,
        }
        Ok(())
    }

    fn pause(&mut self, partition: &TopicPartition) -> Result<()> {
        if let Some(batches) = &mut self.batches {
            batches.fetcher.pause(partition);
        } else if let Some(state) = self.assigned.get_mut(partition) {
            state.is_paused = true;
            self.client.pause(&offsets::list([(partition, Offset::Invalid)])?)?;
        }
        Ok(())
    }

    fn resume(&mut self, partition: &TopicPartition) -> Result<()> {
        let Some(state) = self.assigned.get_mut(partition).filter(|state| state.is_reading) else { return Ok(()) };
        if let Some(batches) = &mut self.batches {
            batches.fetcher.resume(partition);
            return Ok(());
        }
        state.is_paused = false;
        let position = offsets::list([(partition, state.next.map_or(Offset::Beginning, Offset::Offset))])?;
        self.client.resume(&position)?;
        // A pause throws away what was prefetched, and librdkafka does not always go back for it.
        self.client.seek_partitions(position, Duration::ZERO)?;
        Ok(())
    }

    /// Must be called often, also while the worker reads nothing. New partitions wait while `is_committing`, so
    /// that the offsets which they start at include that commit.
    pub fn poll(&mut self, is_committing: bool, events: &mut Vec<Event>) {
        let result = self.serve_group(is_committing, events);
        if let Some(error) = self.failure.take().or(result.err()) {
            events.push(Event::Group(GroupEvent::Failed(Problem::from_error(&error))));
        }
        let mut fetched = Vec::new();
        if let Some(batches) = &mut self.batches {
            batches.receive();
        }
        let result = self.read(&mut fetched);
        if let Some(batches) = self.batches.as_mut().filter(|_| !self.is_stopped) {
            batches.send();
        }
        if !fetched.is_empty() {
            self.wanted_bytes = None;
            events.push(Event::Read(ReadEvent::Fetched(fetched)));
        }
        if let Err(error) = result {
            self.is_stopped = true;
            events.push(Event::Read(ReadEvent::Failed(Problem::from_error(&error))));
        }

        let status = self.status();
        if status != self.status {
            self.status.clone_from(&status);
            events.push(Event::Read(ReadEvent::Status(status)));
        }
        let has_joined = self.topics_revision.is_some() && self.joining_since.is_none();
        if !self.has_ended && self.topics.input.end.is_some() && has_joined && self.topics.is_done() {
            self.has_ended = true;
            events.push(Event::Read(ReadEvent::Ended));
        }
    }

    pub fn watch<'a>(&'a self, sockets: &mut Sockets<'a>) {
        if let Some(batches) = self.batches.as_ref().filter(|_| !self.is_stopped) {
            batches.watch(sockets);
        }
    }

    fn serve_group(&mut self, is_committing: bool, events: &mut Vec<Event>) -> Result<()> {
        self.follow_topics(events)?;
        // Also when it is empty, because this is what shows the group that the worker is alive.
        for _ in 0..self.group_events.len().max(1) {
            match self.client.poll(Duration::ZERO) {
                Some(Ok(_)) => bail!("librdkafka delivered a record on the group's queue"),
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return self.recover(&error, events),
                // The inbox has logged the others, and librdkafka retries.
                _ => {}
            }
        }
        if let Some(located) = self.calls.take_answer() {
            self.hear_located(located, events)?;
        }
        self.follow_rebalances(events)?;
        if !self.calls.is_busy() {
            self.locate(is_committing);
        }
        if Instant::now() >= self.next_lag {
            self.next_lag = Instant::now() + LAG_INTERVAL;
            self.publish_lag();
            if self.topics.input.delay.is_some() {
                events.push(Event::Read(ReadEvent::Grown(self.ends())));
            }
            self.follow_member_id(events)?;
            self.adopt_orphans();
            if let Some(batches) = &self.batches {
                self.read_trouble = batches.fetcher.trouble(Instant::now()).map(|why| (Instant::now(), why));
                // librdkafka reports a partition's errors there, also while it is paused.
                drop(self.messages.queue.take(self.messages.queue.len()));
            }
        }
        Ok(())
    }

    /// What is in `fetched` when this fails was read before the error, and is good.
    fn read(&mut self, fetched: &mut Vec<(TopicPartition, Fetched)>) -> Result<()> {
        let Some(wanted_bytes) = self.wanted_bytes.filter(|_| self.may_read()) else { return Ok(()) };
        let mut interruptions = Vec::new();
        match &mut self.batches {
            Some(batches) => batches.read(wanted_bytes, &mut self.assigned, fetched, &mut interruptions)?,
            None => self.messages.read(wanted_bytes, &mut self.assigned, fetched, &mut interruptions)?,
        }
        for interruption in interruptions {
            match interruption {
                Interruption::AtEnd(partition) => self.pause(&partition)?,
                Interruption::Outage(text) => self.read_trouble = Some((Instant::now(), text)),
                Interruption::OutOfRange(partition, offset) => {
                    self.out_of_range = Some((partition, offset));
                    self.waker.wake_by_ref();
                }
            }
        }
        Ok(())
    }

    fn may_read(&self) -> bool {
        // Ends that have only just been found are taken up before any record that may lie behind them.
        let awaits_ends = matches!(self.topics.input.end, Some(End::At(end)) if end <= Time::now())
            && !(self.topics.knows_ends() && self.topics_revision == Some(self.topics.revision()));
        // A seek is made on another thread, and the first records after it must not be taken for old ones.
        let is_rewinding = self.assigned.values().any(|state| state.is_rewinding);
        !self.is_stopped && !awaits_ends && !is_rewinding
    }

    fn ends(&self) -> Vec<Position> {
        self.assigned
            .keys()
            .filter_map(|partition| Some(partition.at(self.topics.partition(partition)?.high)))
            .collect()
    }

    fn publish_lag(&self) {
        for (partition, state) in &self.assigned {
            let known = self.topics.partition(partition);
            let done = state.done.or(known.as_ref().map(|known| known.first)).unwrap_or(0);
            let high = known.map(|known| known.high).max(state.next);
            self.metrics.set_lag(&partition.topic, partition.partition, high.map(|high| (high - done).max(0)));
        }
    }

    fn status(&self) -> InputStatus {
        let is_long = |since: &Instant| since.elapsed() > PATIENCE;
        let group = self.group_trouble.as_ref().filter(|(since, _)| is_long(since)).map(|(_, text)| text.as_str());
        let read = self.read_trouble.as_ref().filter(|(at, _)| !is_long(at)).map(|(_, text)| text.as_str());
        let coordinator = self.calls.busy_since().filter(is_long).map(|_| "the group's coordinator does not answer");
        let joining = self.joining_since.filter(is_long).map(
            |_| "waiting for the group to assign partitions; after a crash, that takes up to `session.timeout.ms`",
        );
        let (of_topics, is_joining) = (self.topics.trouble(), self.joining_since.is_some());
        InputStatus {
            is_joining,
            // A static member stays in its group on purpose.
            must_finish_joining: is_joining
                && of_topics.is_none()
                && properties::instance_id(&self.topics.input).is_none(),
            trouble: of_topics.or(group.or(read).or(coordinator).or(joining).map(str::to_owned)),
        }
    }

    pub(super) fn commit_list(&self, positions: &[Position]) -> KafkaResult<TopicPartitionList> {
        offsets::commit_list(positions, &self.topics.input.offset_metadata)
    }

    pub(super) fn joins_group(&self) -> bool {
        self.topics.input.joins_group()
    }

    /// `None` while it is outside its group, or is another member than the one that read its records.
    pub(super) fn membership(&self) -> Option<Membership> {
        // In this order, so that a loss which the membership does not show yet will fence it.
        let membership = Membership::of(&self.client)?;
        let generation = membership.generation();
        // A broker takes the offsets of someone who claims to be no member, unchecked.
        let is_outside = self.joins_group() && (generation.member_id.is_empty() || generation.generation_id < 0);
        let has_rejoined = self.member_id.as_ref().is_some_and(|known| *known != generation.member_id);
        (!is_outside && !has_rejoined && !self.client.assignment_lost()).then_some(membership)
    }

    /// Those of these partitions' topics, as they were read.
    pub(super) fn topic_ids(&self, partitions: &[TopicPartition]) -> TopicIds {
        let id = |partition: &TopicPartition| Some((partition.topic.clone(), self.assigned.get(partition)?.topic_id?));
        partitions.iter().filter_map(id).collect()
    }

    /// Leaves the group in good order, if that can be done by the deadline.
    pub fn close(self, deadline: Instant) {
        let Self { rebalance, assigned, messages, group_events, client, calls, .. } = self;
        client.context().is_closing.store(true, Ordering::Relaxed);
        let pending = rebalance.map(|pending| match pending {
            PendingRebalance::Revoke(rebalance, _) => rebalance,
            PendingRebalance::Assign(_) => Rebalance::Assign(TopicPartitionList::new()),
        });
        let queued = std::mem::take(&mut *client.context().rebalances.lock());
        for rebalance in pending.iter().chain(&queued) {
            // Closing waits for these answers, whatever comes of them.
            let _ = rebalance.answer(&client);
        }
        drop((assigned, messages, group_events));
        calls.close(deadline, move || {
            // The last owner leaves the group, which has no deadline of its own. A commit may still hold it.
            while Arc::strong_count(&client) > 1 && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(5));
            }
            drop(client);
        });
    }
}

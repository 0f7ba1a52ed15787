//! Holds the send queue of every destination, decides which batches leave, and notices those that are stalled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use router_records::RecordBatch;

use crate::assignment::Assignment;
use crate::metadata::Metadata;
use crate::partition::PartitionId;
use crate::record::SMALL_BATCH;
use crate::send_queue::{Answer, Packing, SendQueue, Urgency};
use crate::write::Write;
use crate::{
    Batching, Cluster, Destination, Forwarding, IndexMap, Inflation, OutputTopic, PATIENCE, Problem, ProduceError,
    Receipt, Request, Settings, Topic, WriteRequest,
};

/// A destination that leaves a batch unanswered for this long no longer counts as healthy.
const STALL: Duration = Duration::from_secs(1);
const BATCH_HEADER: usize = 128;
const STREAM: Batching = Batching {
    linger: Duration::ZERO,
    records: usize::MAX,
    bytes: 512 << 10,
    enough_bytes: usize::MAX,
    in_flight: 1,
    forwarding: Forwarding::Never,
    seals: false,
};

/// What is known of the connection to a cluster.
#[derive(Default)]
struct Link {
    last_error: Option<String>,
    throttled_until: Option<Instant>,
    /// Only the router's own client measures it.
    round_trip: Option<Duration>,
    last_written: Option<Instant>,
    /// It has a stalled destination and takes nothing, so its other destinations need not stall to be taken for such.
    is_down: bool,
}

impl Link {
    /// Few batches may be in flight, so on a long link only large ones fill it, and the others are worth merging.
    fn smallest_to_forward(&self) -> usize {
        const NEARBY: Duration = Duration::from_millis(5);
        const BYTES_PER_MILLISECOND: usize = 5 << 10;
        let beyond = self.round_trip.unwrap_or_default().saturating_sub(NEARBY);
        SMALL_BATCH + beyond.as_millis() as usize * BYTES_PER_MILLISECOND
    }
}

pub struct Producer {
    pub metadata: Metadata,
    settings: Arc<Settings>,
    active: IndexMap<Destination, SendQueue>,
    /// Empty queues, which remember the size of batch that their broker takes.
    idle: IndexMap<Destination, SendQueue>,
    /// The bytes that were queued since the last commit began.
    pub new_bytes: usize,
    /// By `Cluster`.
    links: [Link; Cluster::COUNT],
    may_seal: bool,
    /// Sealed writes that had to be inflated and could not be. The worker must stop at them.
    pub unreadable: Vec<(Destination, Write, Problem)>,
    forgotten: Vec<WriteRequest>,
    /// The source partitions that have copies for a destination which does not take them.
    pub stalled_sources: BTreeSet<PartitionId>,
    /// Those that `review_stalled` has named, for as long as they stay missing.
    missing_topics: BTreeSet<(Cluster, Topic)>,
}

impl Producer {
    pub fn new(settings: &Arc<Settings>) -> Self {
        let mut metadata = Metadata::default();
        for (cluster, output) in settings.routing.outputs() {
            if let Some(topic) = output.topic.as_ref().and_then(OutputTopic::fixed) {
                metadata.expect(cluster, &topic.qualified(output.name.as_deref()));
            }
        }
        if let Some(dead_letter) = &settings.dead_letter {
            metadata.expect(settings.dead_letter_cluster(), &dead_letter.topic);
        }
        Self {
            metadata,
            settings: Arc::clone(settings),
            active: IndexMap::default(),
            idle: IndexMap::default(),
            new_bytes: 0,
            links: Default::default(),
            may_seal: settings.output.is_some_and(|output| output.seals),
            unreadable: Vec::new(),
            forgotten: Vec::new(),
            stalled_sources: BTreeSet::new(),
            missing_topics: BTreeSet::new(),
        }
    }

    /// Queues copies behind all earlier ones for the same destination.
    pub fn push(&mut self, destination: Destination, write: Write) {
        self.new_bytes += write.wire_bytes;
        if !self.stalled_sources.is_empty() {
            let is_behind_stall = self.active.get(&destination).is_some_and(|queue| is_stalled(queue, write.queued));
            if is_behind_stall || self.is_down(&destination) || is_missing(&destination, &self.metadata) {
                self.stalled_sources.insert(write.partition());
            }
        }
        self.queue(destination).push(write);
    }

    fn is_down(&self, destination: &Destination) -> bool {
        destination.topic().is_some_and(|(cluster, _)| self.links[cluster.index()].is_down)
    }

    /// Whether it would forward this batch as things stand. If not, it must be inflated within the budget.
    pub fn takes_sealed(&mut self, destination: &Destination, stored: &RecordBatch) -> bool {
        let smallest = self.links[Cluster::Output.index()].smallest_to_forward();
        self.may_seal && self.queue(destination.clone()).takes_whole(stored, smallest)
    }

    /// Returns false, and does nothing, if no sealed write is waiting.
    pub fn stop_sealing(&mut self) -> bool {
        let has_sealed = self.unanswered().any(|write| write.run.is_sealed());
        has_sealed && std::mem::take(&mut self.may_seal)
    }

    /// Puts a copy in the place of the one that was just rejected.
    pub fn push_front(&mut self, destination: Destination, write: Write) {
        self.queue(destination).push_front(write);
    }

    fn queue(&mut self, destination: Destination) -> &mut SendQueue {
        self.active.entry(destination).or_insert_with_key(|destination| match self.idle.swap_remove(destination) {
            Some(queue) => queue,
            None => SendQueue::new(limits(destination, &self.settings, &self.metadata)),
        })
    }

    /// The batches that are due, and when more will be.
    pub fn take_batches(&mut self, mut urgency: Urgency, now: Instant) -> (Vec<Request>, Option<Instant>) {
        // A request costs the same for one partition as for many, so those that linger leave together.
        if urgency != Urgency::Now && self.active.values().any(|queue| queue.has_lingered(urgency, now)) {
            urgency = Urgency::WithOthers;
        }
        let inflation = Inflation { limit: self.settings.batch_limit, part_bytes: self.settings.memory / 32 };
        let packing = |destination: &Destination| {
            let link = &self.links[destination.topic().map_or(0, |(cluster, _)| cluster.index())];
            Packing { smallest_to_forward: link.smallest_to_forward(), inflation }
        };
        let (mut due, mut next_due) = (Vec::new(), None::<Instant>);
        let (mut in_flight, mut healthy_in_flight) = (0, 0);
        for (destination, queue) in &mut self.active {
            in_flight += queue.bytes_in_flight();
            if !is_stalled(queue, now) {
                healthy_in_flight += queue.bytes_in_flight();
            }
            match queue.due(urgency, packing(destination)) {
                Some(time) if time <= now => due.push((time, destination, queue)),
                Some(time) => next_due = Some(next_due.map_or(time, |next| next.min(time))),
                None => {}
            }
        }
        due.sort_by_key(|(time, ..)| *time);
        let (most, mut batches) = (self.settings.max_bytes_in_flight, Vec::new());
        for (_, destination, queue) in due {
            // Stalled destinations must not take all the room.
            while in_flight < most || healthy_in_flight <= most / 4 {
                let before = queue.bytes_in_flight();
                match queue.send(packing(destination), now) {
                    Ok(runs) => {
                        batches.push(Request::Write(WriteRequest::Produce { destination: destination.clone(), runs }));
                    }
                    Err(unreadable) => {
                        let (write, problem) = *unreadable;
                        self.unreadable.push((destination.clone(), write, problem));
                        break;
                    }
                }
                in_flight += queue.bytes_in_flight() - before;
                healthy_in_flight += queue.bytes_in_flight() - before;
                match queue.due(urgency, packing(destination)) {
                    Some(time) if time <= now => continue,
                    Some(time) => next_due = Some(next_due.map_or(time, |next| next.min(time))),
                    None => {}
                }
                break;
            }
        }
        (batches, next_due)
    }

    /// In a transaction, what was written is kept back until `take_committed`.
    pub fn hear(
        &mut self,
        destination: &Destination,
        receipts: &[Receipt],
        error: Option<&ProduceError>,
        now: Instant,
    ) -> Answer {
        let Some(queue) = self.active.get_mut(destination) else { return Answer::default() };
        let mut answer = queue.hear(receipts, error, now);
        if let Some((cluster, _)) = destination.topic().filter(|_| !receipts.is_empty()) {
            let link = &mut self.links[cluster.index()];
            (link.last_written, link.is_down) = (Some(now), false);
        }
        if self.settings.is_transactional() {
            queue.keep_until_commit(std::mem::take(&mut answer.written));
            if error.is_some_and(ProduceError::spoils_transaction) {
                queue.hold_size();
            }
        }
        answer
    }

    /// When the oldest copy that is in flight was queued.
    pub fn oldest_in_flight(&self, destination: &Destination) -> Option<Instant> {
        Some(self.active.get(destination)?.in_flight().next()?.queued)
    }

    /// How many partitions it writes to.
    pub fn destination_count(&self) -> usize {
        self.active.len() + self.idle.len()
    }

    pub fn unanswered(&self) -> impl Iterator<Item = &Write> {
        self.active.values().flat_map(SendQueue::unanswered)
    }

    pub fn is_flushed(&self) -> bool {
        self.active.values().all(SendQueue::is_flushed)
    }

    /// Those of all its copies, on the wire.
    pub fn bytes(&self) -> usize {
        self.active.values().map(SendQueue::bytes).sum()
    }

    /// Whether the destinations that answer have enough to keep them busy, so that reading further ahead would only
    /// take memory. Enough grows with their number and their distance.
    pub fn is_well_fed(&self, now: Instant) -> bool {
        const BYTES_PER_MILLISECOND: usize = 160 << 10;
        const MOST_COUNTED: usize = 20;
        let Some(round_trip) = self.links.iter().filter_map(|link| link.round_trip).max() else { return false };
        let memory = self.settings.memory;
        let (at_least, for_each_destination) = (memory / 8, memory / 56);
        let on_the_wire = round_trip.as_millis() as usize * BYTES_PER_MILLISECOND;
        let enough = at_least.max(self.destination_count().min(MOST_COUNTED) * for_each_destination) + on_the_wire;
        let healthy = self.active.iter().filter(|(to, queue)| !is_stalled(queue, now) && !self.is_down(to));
        // Beyond the memory, the budget decides, and the sum need not be taken.
        enough < memory && healthy.map(|(_, queue)| queue.backlog()).sum::<usize>() >= enough
    }

    pub fn has_batches_in_flight(&self) -> bool {
        self.active.values().any(|queue| queue.bytes_in_flight() > 0)
    }

    pub fn take_committed(&mut self) -> Vec<(Destination, Vec<(Write, Receipt)>)> {
        self.active.iter_mut().map(|(destination, queue)| (destination.clone(), queue.take_committed())).collect()
    }

    /// Queues again all that an aborted transaction held and that is still wanted.
    pub fn restore_aborted(&mut self, assignment: &mut Assignment) {
        for queue in self.active.values_mut() {
            queue.restore_aborted();
        }
        self.drop_unwanted(assignment);
    }

    /// Drops the waiting copies of records that were given up, and of partitions that have gone.
    pub fn drop_unwanted(&mut self, assignment: &mut Assignment) {
        for queue in self.active.values_mut() {
            queue.retain(|write| assignment.keep_wanted(write));
        }
    }

    pub fn has_unwanted_in_flight(&self, destination: &Destination, assignment: &Assignment) -> bool {
        let mut in_flight = self.active.get(destination).into_iter().flat_map(SendQueue::in_flight);
        in_flight.any(|write| !assignment.is_wanted(write))
    }

    pub fn has_sent_unwanted(&self, assignment: &Assignment) -> bool {
        self.active.values().flat_map(SendQueue::sent).any(|write| !assignment.is_wanted(write))
    }

    /// Drops every copy, because the producer that had them is gone.
    pub fn reset(&mut self) {
        self.active.clear();
        self.unreadable.clear();
        self.new_bytes = 0;
    }

    pub fn backlog(&self, cluster: Cluster, topic: &Topic, partition: i32) -> usize {
        let destination = Destination::Partition { cluster, partition, topic: topic.clone() };
        self.active.get(&destination).map_or(0, SendQueue::backlog)
    }

    /// Gives up what it keeps for a topic. Returns false if copies for it are outstanding.
    pub fn forget(&mut self, cluster: Cluster, topic: &Topic) -> bool {
        let is_of_topic = |destination: &Destination| destination.topic() == Some((cluster, topic));
        if self.active.iter().any(|(destination, queue)| is_of_topic(destination) && !queue.is_empty()) {
            return false;
        }
        self.active.retain(|destination, _| !is_of_topic(destination));
        self.idle.retain(|destination, _| !is_of_topic(destination));
        self.metadata.forget(cluster, topic);
        self.forgotten.push(WriteRequest::Forget(cluster, topic.clone()));
        true
    }

    /// What it has to ask besides writes.
    pub fn take_requests(&mut self, requests: &mut Vec<Request>) {
        requests.extend(self.forgotten.drain(..).map(Request::Write));
        requests.extend(self.metadata.take_requests().map(Request::Metadata));
    }

    pub fn tidy(&mut self, now: Instant) {
        for (destination, mut queue) in self.active.extract_if(.., |_, queue| queue.is_empty()) {
            queue.shrink();
            self.idle.insert(destination, queue);
        }
        self.metadata.evict_unused(now);
    }

    /// A client holds the batch for a deleted topic without a word, so this also asks about each stalled one.
    /// Returns a topic that has copies waiting and has just been found missing.
    pub fn review_stalled(&mut self, now: Instant) -> Result<Option<Topic>, Problem> {
        self.stalled_sources.clear();
        self.missing_topics.retain(|(cluster, topic)| self.metadata.absence(*cluster, topic).is_some());
        self.review_links(now);
        let mut newly_missing = None;
        for (destination, queue) in &self.active {
            let is_missing = is_missing(destination, &self.metadata);
            if queue.is_flushed() || !(is_missing || is_stalled(queue, now) || self.is_down(destination)) {
                continue;
            }
            self.stalled_sources.extend(queue.unanswered().map(Write::partition));
            let Destination::Partition { cluster, partition, topic } = destination else { continue };
            self.metadata.refresh(*cluster, topic, None, now);
            if is_missing && self.missing_topics.insert((*cluster, topic.clone())) {
                newly_missing = Some(topic.clone());
            }
            // Copies that were placed before a topic was made again, smaller, would wait for ever.
            let count = self.metadata.of(*cluster, topic).map_or(u32::MAX, |metadata| metadata.partitions);
            if count <= *partition as u32 {
                let message = format!(
                    "`{topic}` now has {count} partitions, and copies are waiting for its partition {partition}"
                );
                return Err(
                    Problem::failed(message).help("add partitions to it, or start the router again to place them anew")
                );
            }
        }
        Ok(newly_missing)
    }

    fn review_links(&mut self, now: Instant) {
        self.links.iter_mut().for_each(|link| link.is_down = false);
        for (destination, queue) in &self.active {
            if let Some((cluster, _)) = destination.topic().filter(|_| is_stalled(queue, now)) {
                let link = &mut self.links[cluster.index()];
                let is_silent = link.last_written.is_none_or(|written| now > written + STALL);
                link.is_down |= is_silent && !is_missing(destination, &self.metadata);
            }
        }
    }

    pub fn note_last_error(&mut self, cluster: Cluster, error: Option<String>) {
        self.links[cluster.index()].last_error = error;
    }

    pub fn note_throttle(&mut self, cluster: Cluster, until: Instant) {
        self.links[cluster.index()].throttled_until = Some(until);
    }

    pub fn note_round_trip(&mut self, cluster: Cluster, time: Duration) {
        self.links[cluster.index()].round_trip = Some(time);
    }

    /// For each cluster with which it cannot make progress, why not.
    pub fn troubles(&self, now: Instant) -> BTreeMap<Cluster, String> {
        let mut troubles = BTreeMap::new();
        for (destination, queue) in &self.active {
            let Some((cluster, topic)) = destination.topic().filter(|(it, _)| !troubles.contains_key(it)) else {
                continue;
            };
            let link = &self.links[cluster.index()];
            let is_throttled = link.throttled_until.is_some_and(|until| now < until + PATIENCE);
            let given = match queue.outage() {
                Some(given) => given,
                None if queue.is_unanswered_for(PATIENCE, now) && !is_throttled => None,
                None => continue,
            };
            let absence = self.metadata.absence(cluster, topic).map(|problem| problem.message.as_str());
            let why = given.or(absence).or(link.last_error.as_deref());
            let why = why.unwrap_or("the broker does not acknowledge them");
            troubles.insert(cluster, format!("writes to `{topic}` are waiting: {why}"));
        }
        troubles
    }
}

fn is_stalled(queue: &SendQueue, now: Instant) -> bool {
    queue.outage().is_some() || queue.is_unanswered_for(STALL, now)
}

fn is_missing(destination: &Destination, metadata: &Metadata) -> bool {
    destination.topic().is_some_and(|(cluster, topic)| metadata.absence(cluster, topic).is_some())
}

fn limits(destination: &Destination, settings: &Settings, metadata: &Metadata) -> Batching {
    let Some((cluster, topic)) = destination.topic() else { return STREAM };
    let mut limits = settings.batching(cluster).unwrap_or(STREAM);
    if let Some(most) = metadata.of(cluster, topic).and_then(|metadata| metadata.max_batch_bytes) {
        limits.bytes = limits.bytes.min(most.saturating_sub(BATCH_HEADER));
    }
    limits
}

impl Destination {
    pub fn topic(&self) -> Option<(Cluster, &Topic)> {
        match self {
            Self::Stream => None,
            Self::Partition { cluster, topic, .. } => Some((*cluster, topic)),
        }
    }
}

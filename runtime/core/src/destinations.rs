//! Decides the topic and the partition of each copy, and whose fault it is when there is none.
//!
//! A record is failed only on an answer that is at most `FRESH` older than its own arrival here. Until there is
//! one, it waits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::metadata::{FRESH, Metadata};
use crate::producer::Producer;
use crate::{
    Cause, Choice, Cluster, Destination, Draft, Failure, IndexMap, Origin, Partitioner, Settings, Topic, TopicMetadata,
    UnknownTopic, View,
};

/// After this long without a copy, a topic can make room under `limits.topics`. Java's producer forgets one as soon.
const IDLE: Duration = Duration::from_secs(300);

/// Try again when there is news of a topic. It holds the reason if this is an outage.
pub struct Waiting(pub Option<String>);

pub enum Unplaced {
    Failed(Failure),
    Waiting(Waiting),
}

#[derive(Clone, Copy)]
pub enum Place {
    Stream,
    /// With `falls_back` it goes to the output's own topic, whatever a module named.
    Partition {
        partition: i32,
        falls_back: bool,
    },
}

/// When a copy first asked for its place, and the time now.
#[derive(Clone, Copy)]
pub struct Asking {
    pub arrived: Instant,
    pub now: Instant,
}

/// A topic that is written to, and so counts against `limits.topics`.
struct Known {
    topic: Topic,
    metadata: TopicMetadata,
    is_missing: bool,
    /// That of `Metadata` when this was copied from it.
    revision: u64,
    turn: u32,
    last_used: Instant,
}

pub struct Destinations {
    settings: Arc<Settings>,
    known: Vec<Known>,
    indexes: IndexMap<Topic, usize>,
    last: usize,
    last_swept: Option<Instant>,
    /// Topics are created one at a time, so that none is made beyond `limits.topics`.
    creating: Option<Topic>,
    /// A question has gone out since the last look ahead.
    has_asked: bool,
}

fn failed(cause: Cause, error: &str, topic: Option<&Topic>) -> Unplaced {
    Unplaced::Failed(Failure::new(cause, error, topic))
}

impl Destinations {
    pub fn new(settings: &Arc<Settings>) -> Self {
        Self {
            settings: Arc::clone(settings),
            known: Vec::new(),
            indexes: IndexMap::default(),
            last: 0,
            last_swept: None,
            creating: None,
            has_asked: false,
        }
    }

    /// `unqueued` gives the bytes that are placed in a partition but not yet in its send queue. It is `None` for a
    /// copy that will not be sent, which takes no turn among the partitions.
    pub fn place(
        &mut self,
        origin: &Origin,
        view: &View<'_>,
        asking: Asking,
        producer: &mut Producer,
        unqueued: Option<impl Fn(&Topic, i32) -> usize>,
    ) -> Result<Place, Unplaced> {
        let routing = &self.settings.routing;
        let topic = routing.topic_of(view).map_err(Unplaced::Failed)?;
        let (Some(_), Some(topic)) = (self.settings.output, topic) else {
            if let Some(named) = view.topic() {
                routing.admit(named).map_err(Unplaced::Failed)?;
            }
            return Ok(Place::Stream);
        };
        let choice = routing.partitioner.choose(origin, view);
        let revision = producer.metadata.revision();
        let mut falls_back = false;
        if !self.known.get(self.last).is_some_and(|last| last.topic == *topic && last.revision == revision) {
            (self.last, falls_back) = self.find_or_fall_back(&topic.clone(), origin, asking, producer)?;
        }

        let Known { topic, metadata, is_missing, turn, last_used, .. } = &mut self.known[self.last];
        // A transaction cannot commit while it has copies for a missing topic, so they stay out of it.
        if *is_missing && self.settings.is_transactional() {
            return Err(Unplaced::Waiting(wait_for(Cluster::Output, topic, &mut producer.metadata, asking.now)));
        }
        *last_used = asking.arrived;
        let partition = match (choice, unqueued) {
            (Choice::Exactly(partition), _) => partition,
            (Choice::Spread(spread), None) => spread.among(metadata.partitions, &mut 0, |_| 0),
            (Choice::Spread(spread), Some(unqueued)) => spread.among(metadata.partitions, turn, |partition| {
                producer.backlog(topic, partition) + unqueued(topic, partition)
            }),
        };
        let Some(failure) = metadata.refusal(topic, partition, view) else {
            return Ok(Place::Partition { partition, falls_back });
        };
        match producer.metadata.description(Cluster::Output, topic) {
            Some(known) if known.absence.is_none() && known.checked + FRESH >= asking.arrived => {
                Err(Unplaced::Failed(failure))
            }
            _ => Err(Unplaced::Waiting(wait_for(Cluster::Output, topic, &mut producer.metadata, asking.now))),
        }
    }

    /// Where every copy from this origin goes that stays in place, if that is one partition which is known to be
    /// there. It comes with its topic's settings.
    pub fn place_unchanged(
        &mut self,
        origin: &Origin,
        metadata: &Metadata,
        now: Instant,
    ) -> Option<(Destination, TopicMetadata)> {
        let (routing, partition) = (&self.settings.routing, origin.partition?);
        let topic = routing.topic.as_ref()?;
        let known = &mut self.known[*self.indexes.get(topic)?];
        known.update(metadata);
        let is_there = !known.is_missing && (partition as u32) < known.metadata.partitions;
        if !is_there || routing.partitioner != Partitioner::Preserve || !routing.headers.passes_all() {
            return None;
        }
        known.last_used = now;
        Some((Destination::Partition { cluster: Cluster::Output, partition, topic: topic.clone() }, known.metadata))
    }

    /// Whether a question has gone out since this was last called. If so, others are likely to follow.
    pub fn take_has_asked(&mut self) -> bool {
        std::mem::take(&mut self.has_asked)
    }

    /// Asks about all the new topics of copies that must wait anyway, so that they cost one round trip.
    pub fn look_ahead(&self, drafts: &[Draft], metadata: &mut Metadata, now: Instant) {
        if self.settings.output.is_none() || self.known.len() >= self.settings.topic_limit {
            return;
        }
        let mut last = None;
        for topic in drafts.iter().filter_map(Draft::topic) {
            let is_new = last.replace(topic) != Some(topic) && !self.indexes.contains_key(topic);
            if is_new && metadata.of(Cluster::Output, topic).is_none() && self.settings.routing.check(topic).is_ok() {
                metadata.refresh(Cluster::Output, topic, None, now);
            }
        }
    }

    /// Also says whether the topic that it found is the output's own, in place of a missing one.
    fn find_or_fall_back(
        &mut self,
        topic: &Topic,
        origin: &Origin,
        asking: Asking,
        producer: &mut Producer,
    ) -> Result<(usize, bool), Unplaced> {
        let found = self.find(topic, origin, asking, producer);
        let routing = &self.settings.routing;
        match (found, &routing.topic) {
            (Err(Unplaced::Failed(failure)), Some(own))
                if failure.cause == Cause::UnknownTopic && routing.unknown_topic == UnknownTopic::Fallback =>
            {
                Ok((self.find(&own.clone(), origin, asking, producer)?, true))
            }
            (found, _) => Ok((found?, false)),
        }
    }

    /// Returns the topic's index in `known`.
    fn find(
        &mut self,
        topic: &Topic,
        origin: &Origin,
        asking: Asking,
        producer: &mut Producer,
    ) -> Result<usize, Unplaced> {
        self.finish_creating(asking, &mut producer.metadata);
        if let Some(&index) = self.indexes.get(topic) {
            self.known[index].update(&producer.metadata);
            return Ok(index);
        }
        self.settings.routing.admit(topic).map_err(Unplaced::Failed)?;
        let (is_expected, limit) = (producer.metadata.is_expected(Cluster::Output, topic), self.settings.topic_limit);
        if self.known.len() >= limit && !is_expected && !self.make_room(asking, producer) {
            let error = format!("`{topic}` would be one destination more than `limits.topics` ({limit})");
            return Err(failed(Cause::TopicLimit, &error, Some(topic)));
        }

        let creates = self.settings.routing.unknown_topic == UnknownTopic::Create;
        let takes_last_place = self.creating.is_some() && self.known.len() + 1 >= limit && !is_expected;
        if let Some(known) = producer.metadata.description(Cluster::Output, topic) {
            let is_final = known.checked + FRESH >= asking.arrived && (!creates || known.tried_to_create);
            match (known.metadata, &known.absence) {
                (Some(_), _) if takes_last_place => return Err(Unplaced::Waiting(Waiting(None))),
                (Some(metadata), _) => return Ok(self.admit(topic, metadata, asking, &mut producer.metadata)),
                (None, Some(absence)) if is_final && !is_expected => {
                    return Err(failed(Cause::UnknownTopic, &absence.message, Some(topic)));
                }
                _ => {}
            }
        }
        let mut create = None;
        if creates && self.creating.as_ref().is_none_or(|creating| creating == topic) {
            create = Some(origin.partition_count.map_or(-1, |count| count as i32));
        }
        if producer.metadata.refresh(Cluster::Output, topic, create, asking.now) {
            self.has_asked = true;
            if create.is_some() {
                self.creating = Some(topic.clone());
            }
        }
        Err(Unplaced::Waiting(wait_for(Cluster::Output, topic, &mut producer.metadata, asking.now)))
    }

    fn admit(&mut self, topic: &Topic, of_topic: TopicMetadata, asking: Asking, metadata: &mut Metadata) -> usize {
        metadata.retain(topic);
        self.indexes.insert(topic.clone(), self.known.len());
        let last_used = asking.arrived;
        let known =
            Known { topic: topic.clone(), metadata: of_topic, is_missing: false, revision: 0, turn: 0, last_used };
        self.known.push_mut(known).update(metadata);
        self.known.len() - 1
    }

    /// A topic that was made counts from then on, even if the record that wanted it has gone.
    fn finish_creating(&mut self, asking: Asking, metadata: &mut Metadata) {
        let Some(topic) = self.creating.take_if(|topic| !metadata.is_asked(Cluster::Output, topic)) else { return };
        if let Some(of_topic) = metadata.of(Cluster::Output, &topic) {
            self.admit(&topic, of_topic, asking, metadata);
        }
    }

    /// Forgets the topics that are idle or gone, and says whether that has made room for another.
    fn make_room(&mut self, Asking { arrived, now }: Asking, producer: &mut Producer) -> bool {
        // Every record that is over the limit comes here.
        if self.last_swept.is_some_and(|swept| now < swept + FRESH) {
            return false;
        }
        self.last_swept = Some(now);
        self.known.retain(|Known { topic, last_used, .. }| {
            // The records in hand may have copies for it that the producer has yet to get.
            let is_gone = *last_used < arrived && producer.metadata.absence(Cluster::Output, topic).is_some();
            let is_unused = *last_used + IDLE <= arrived || is_gone;
            !is_unused || producer.metadata.is_expected(Cluster::Output, topic) || !producer.forget(topic)
        });
        self.indexes = self.known.iter().enumerate().map(|(index, known)| (known.topic.clone(), index)).collect();
        self.known.len() < self.settings.topic_limit
    }
}

impl Known {
    fn update(&mut self, metadata: &Metadata) {
        if std::mem::replace(&mut self.revision, metadata.revision()) != metadata.revision() {
            self.metadata = metadata.of(Cluster::Output, &self.topic).unwrap_or(self.metadata);
            self.is_missing = metadata.absence(Cluster::Output, &self.topic).is_some();
        }
    }
}

impl TopicMetadata {
    /// Why the topic would not take a copy in this partition, if that is known ahead.
    #[inline]
    pub fn refusal(&self, topic: &Topic, partition: i32, view: &View<'_>) -> Option<Failure> {
        if partition as u32 >= self.partitions {
            let error = format!("`{topic}` has {} partitions, so it has no partition {partition}", self.partitions);
            return Some(Failure::new(Cause::PartitionOutOfRange, &error, Some(topic)));
        }
        (self.is_compacted && view.key().is_none()).then(|| {
            let error = format!("`{topic}` is compacted, so it takes no record without a key");
            Failure::new(Cause::Rejected, &error, Some(topic))
        })
    }
}

/// Makes sure that there will be news of the topic, and says what the wait is for.
pub fn wait_for(cluster: Cluster, topic: &Topic, metadata: &mut Metadata, now: Instant) -> Waiting {
    metadata.refresh(cluster, topic, None, now);
    let should_exist = metadata.of(cluster, topic).is_some() || metadata.is_expected(cluster, topic);
    let why = match metadata.absence(cluster, topic) {
        Some(absence) if should_exist => Some(absence.message.as_str()),
        _ => metadata.outage(cluster),
    };
    Waiting(why.map(|why| format!("writes to `{topic}` are waiting: {why}")))
}

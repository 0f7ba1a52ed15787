//! Decides the topic and the partition of each copy, and whose fault it is when there is none.
//!
//! A record is failed only on an answer that is at most `FRESH` older than its own arrival here. Until there is
//! one, it waits.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::metadata::{FRESH, Metadata};
use crate::producer::Producer;
use crate::{
    Cause, Choice, Cluster, Creation, Destination, Draft, Effort, Failure, IndexMap, Origin, Partitioner, Settings,
    Topic, TopicMetadata, UnknownTopic, View,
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
    /// With `falls_back` it goes to its output's own topic, whatever a module named.
    Partition {
        partition: i32,
        falls_back: bool,
    },
}

/// When a copy first asked for its place, the time now, and where it comes from.
#[derive(Clone, Copy)]
pub struct Asking<'a> {
    pub arrived: Instant,
    pub now: Instant,
    pub origin: &'a Origin,
    /// Where it goes if no module has named a topic.
    pub default_topic: Option<&'a Topic>,
}

/// A topic that is written to, and so counts against `limits.topics`.
struct Known {
    cluster: Cluster,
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
    /// A cluster's topics are created one at a time, so that none is made beyond `limits.topics`.
    creating: BTreeMap<Cluster, Topic>,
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
            creating: BTreeMap::new(),
            has_asked: false,
        }
    }

    /// `unqueued` gives the bytes that are placed in a partition but not yet in its send queue. It is `None` for a
    /// copy that will not be sent, which takes no turn among the partitions.
    pub fn place(
        &mut self,
        view: &View<'_>,
        asking: Asking<'_>,
        producer: &mut Producer,
        unqueued: Option<impl Fn(&Topic, i32) -> usize>,
    ) -> Result<Place, Unplaced> {
        let routing = &self.settings.routing;
        let topic = routing.topic_of(view, asking.default_topic).map_err(Unplaced::Failed)?;
        let (Some(_), Some(topic)) = (self.settings.output, topic) else {
            if let Some(named) = view.topic() {
                routing.admit(named).map_err(Unplaced::Failed)?;
            }
            return Ok(Place::Stream);
        };
        let choice = routing.of(view.topic()).partitioner.choose(asking.origin, view);
        let revision = producer.metadata.revision();
        let mut falls_back = false;
        if !self.known.get(self.last).is_some_and(|last| last.topic == *topic && last.revision == revision) {
            (self.last, falls_back) = self.find_or_fall_back(topic, asking, producer)?;
        }

        let Known { cluster, topic, metadata, is_missing, turn, last_used, .. } = &mut self.known[self.last];
        // A transaction cannot commit while it has copies for a missing topic, so they stay out of it.
        if *is_missing && self.settings.is_transactional() {
            return Err(Unplaced::Waiting(wait_for(*cluster, topic, &mut producer.metadata, asking.now)));
        }
        *last_used = asking.arrived;
        let partition = match (choice, unqueued) {
            (Choice::Exactly(partition), _) => partition,
            (Choice::Spread(spread), None) => spread.among(metadata.partitions, &mut 0, |_| 0),
            (Choice::Spread(spread), Some(unqueued)) => spread.among(metadata.partitions, turn, |partition| {
                producer.backlog(*cluster, topic, partition) + unqueued(topic, partition)
            }),
        };
        match metadata.refusal(topic, partition, view) {
            None => Ok(Place::Partition { partition, falls_back }),
            Some(failure) => Err(self.confirm(failure, view, asking, &mut producer.metadata)),
        }
    }

    /// The last topic does not take this copy, by what was known of it. It may have changed, or be made to grow.
    #[cold]
    fn confirm(&self, failure: Failure, view: &View<'_>, asking: Asking<'_>, metadata: &mut Metadata) -> Unplaced {
        let (Known { cluster, topic, is_missing, .. }, origin) = (&self.known[self.last], asking.origin);
        let is_preserved = failure.cause == Cause::PartitionOutOfRange && view.placement().is_none();
        let grows = is_preserved && !is_missing && self.settings.routing.of(Some(topic)).grows_topics();
        // The count of the source's partitions can be older than its newest partition.
        let growth = origin
            .partition_count
            .zip(origin.partition)
            .filter(|_| grows)
            .map(|(count, own)| Creation { like: Some((origin.topic.clone(), count.max(own as u32 + 1))), grows });
        let is_final = metadata.description(*cluster, topic).is_some_and(|known| {
            known.absence.is_none()
                && known.checked + FRESH >= asking.arrived
                && known.effort >= Effort::of(growth.as_ref())
        });
        if is_final {
            return Unplaced::Failed(failure);
        }
        metadata.refresh(*cluster, topic, growth, asking.now);
        Unplaced::Waiting(wait_for(*cluster, topic, metadata, asking.now))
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
        let known = &mut self.known[*self.indexes.get(&*routing.topic_for(&origin.topic)?)?];
        known.update(metadata);
        let is_there = !known.is_missing && (partition as u32) < known.metadata.partitions;
        if !is_there || routing.partitioner != Partitioner::Preserve || !routing.headers.passes_all() {
            return None;
        }
        known.last_used = now;
        Some((Destination::Partition { cluster: known.cluster, partition, topic: known.topic.clone() }, known.metadata))
    }

    /// Has the output's own topic for this origin known, if it can be. One that cannot fails each record by itself.
    pub fn find_default(&mut self, origin: &Origin, producer: &mut Producer, now: Instant) -> Result<(), Waiting> {
        let topic = self.settings.routing.topic_for(&origin.topic);
        let Some(topic) = topic.filter(|topic| !self.indexes.contains_key(&**topic)).map(Cow::into_owned) else {
            return Ok(());
        };
        match self.find(&topic, Asking { arrived: now, now, origin, default_topic: Some(&topic) }, producer) {
            Err(Unplaced::Waiting(waiting)) => Err(waiting),
            Ok(_) | Err(Unplaced::Failed(_)) => Ok(()),
        }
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
        let (routing, mut last) = (&self.settings.routing, None);
        for topic in drafts.iter().filter_map(Draft::topic) {
            if last.replace(topic) == Some(topic) || self.indexes.contains_key(topic) {
                continue;
            }
            let (cluster, _) = routing.output_of(topic);
            if metadata.of(cluster, topic).is_none() && routing.check(topic).is_ok() {
                metadata.refresh(cluster, topic, None, now);
            }
        }
    }

    /// Also says whether the topic that it found is its output's own, in place of a missing one.
    fn find_or_fall_back(
        &mut self,
        topic: &Topic,
        asking: Asking<'_>,
        producer: &mut Producer,
    ) -> Result<(usize, bool), Unplaced> {
        let found = self.find(topic, asking, producer);
        let output = self.settings.routing.of(Some(topic));
        if matches!(&found, Err(Unplaced::Failed(failure)) if failure.cause == Cause::UnknownTopic)
            && output.unknown_topic == UnknownTopic::Fallback
            && let Some(own) = output.topic_for(&asking.origin.topic)
        {
            let own = own.into_owned();
            return Ok((self.find(&own, asking, producer)?, true));
        }
        Ok((found?, false))
    }

    /// Returns the topic's index in `known`.
    fn find(&mut self, topic: &Topic, asking: Asking<'_>, producer: &mut Producer) -> Result<usize, Unplaced> {
        if !self.creating.is_empty() {
            self.finish_creating(asking, &mut producer.metadata);
        }
        if let Some(&index) = self.indexes.get(topic) {
            self.known[index].update(&producer.metadata);
            return Ok(index);
        }
        self.settings.routing.admit(topic).map_err(Unplaced::Failed)?;
        let (cluster, output) = self.settings.routing.output_of(topic);
        let creates = output.unknown_topic == UnknownTopic::Create;
        let (is_expected, limit) = (producer.metadata.is_expected(cluster, topic), self.settings.topic_limit);
        if self.known.len() >= limit && !is_expected && !self.make_room(asking, producer) {
            let error = format!("`{topic}` would be one destination more than `limits.topics` ({limit})");
            return Err(failed(Cause::TopicLimit, &error, Some(topic)));
        }

        let is_room_promised = self.known.len() + self.creating.len() >= limit && !is_expected;
        if let Some(known) = producer.metadata.description(cluster, topic) {
            let is_final = known.checked + FRESH >= asking.arrived && (!creates || known.effort >= Effort::Create);
            match (known.metadata, &known.absence) {
                (Some(_), _) if is_room_promised => return Err(Unplaced::Waiting(Waiting(None))),
                (Some(metadata), _) => return Ok(self.admit(cluster, topic, metadata, asking, &mut producer.metadata)),
                (None, Some(absence)) if is_final && !is_expected => {
                    return Err(failed(Cause::UnknownTopic, &absence.message, Some(topic)));
                }
                _ => {}
            }
        }
        let is_its_turn = self.creating.get(&cluster).map_or(!is_room_promised, |creating| creating == topic);
        let like = || asking.origin.partition_count.map(|count| (asking.origin.topic.clone(), count));
        let create = (creates && is_its_turn).then(|| Creation { like: like(), grows: false });
        if producer.metadata.refresh(cluster, topic, create, asking.now) {
            self.has_asked = true;
            if creates && is_its_turn {
                self.creating.insert(cluster, topic.clone());
            }
        }
        Err(Unplaced::Waiting(wait_for(cluster, topic, &mut producer.metadata, asking.now)))
    }

    fn admit(
        &mut self,
        cluster: Cluster,
        topic: &Topic,
        of_topic: TopicMetadata,
        asking: Asking<'_>,
        metadata: &mut Metadata,
    ) -> usize {
        metadata.retain(cluster, topic);
        self.indexes.insert(topic.clone(), self.known.len());
        let (topic, last_used) = (topic.clone(), asking.arrived);
        let known = Known { cluster, topic, metadata: of_topic, is_missing: false, revision: 0, turn: 0, last_used };
        self.known.push_mut(known).update(metadata);
        self.known.len() - 1
    }

    /// A topic that was made counts from then on, even if the record that wanted it has gone.
    fn finish_creating(&mut self, asking: Asking<'_>, metadata: &mut Metadata) {
        let answered: Vec<_> =
            self.creating.extract_if(.., |cluster, topic| !metadata.is_asked(*cluster, topic)).collect();
        for (cluster, topic) in answered {
            if let Some(of_topic) = metadata.of(cluster, &topic).filter(|_| !self.indexes.contains_key(&topic)) {
                self.admit(cluster, &topic, of_topic, asking, metadata);
            }
        }
    }

    /// Forgets the topics that are idle or gone, and says whether that has made room for another.
    fn make_room(&mut self, Asking { arrived, now, .. }: Asking<'_>, producer: &mut Producer) -> bool {
        // Every record that is over the limit comes here.
        if self.last_swept.is_some_and(|swept| now < swept + FRESH) {
            return false;
        }
        self.last_swept = Some(now);
        self.known.retain(|&Known { cluster, ref topic, last_used, .. }| {
            // The records in hand may have copies for it that the producer has yet to get.
            let is_gone = last_used < arrived && producer.metadata.absence(cluster, topic).is_some();
            let is_unused = last_used + IDLE <= arrived || is_gone;
            !is_unused || producer.metadata.is_expected(cluster, topic) || !producer.forget(cluster, topic)
        });
        self.indexes = self.known.iter().enumerate().map(|(index, known)| (known.topic.clone(), index)).collect();
        self.known.len() < self.settings.topic_limit
    }
}

impl Known {
    fn update(&mut self, metadata: &Metadata) {
        if std::mem::replace(&mut self.revision, metadata.revision()) != metadata.revision() {
            self.metadata = metadata.of(self.cluster, &self.topic).unwrap_or(self.metadata);
            self.is_missing = metadata.absence(self.cluster, &self.topic).is_some();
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

//! Which partitions the input has, and where each starts and ends. All workers share it.
//!
//! A thread keeps it current. Patterns are matched here and not by librdkafka, whose two group
//! protocols read them differently.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use router_config::{End, KafkaInput, OutOfRange, Start, Time};
use router_core::{Problem, Selection, Topic, TopicPartition, in_this_span};
use tracing::{info, warn};

use super::client::{self, Consumer, Inbox};
use super::offsets::{self, Offsets, TopicIds};
use super::orphans::OrphanWatch;
use super::shared_clients::SharedClients;
use super::{properties, versions};

pub(super) const REFRESH: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub(super) struct Partition {
    /// Where it begins if no offset is stored; `None` is its first record.
    pub start: Option<i64>,
    /// What the group had stored at start.
    pub stored: Option<i64>,
    /// Its place in the order of discovery, by which workers without a group divide the input.
    pub number: usize,
    pub high: i64,
    pub end: Option<i64>,
    /// Where this run began to read it.
    pub first: i64,
    settled: i64,
}

#[derive(Default)]
struct State {
    partitions: BTreeMap<TopicPartition, Partition>,
    /// It outlasts a partition, so that one which comes back goes to the same worker.
    numbers: BTreeMap<TopicPartition, usize>,
    counts: PartitionCounts,
    ids: TopicIds,
    /// How many offsets `start: latest` has passed over.
    unreported_skips: i64,
    knows_ends: bool,
    trouble: Option<String>,
}

pub type PartitionCounts = BTreeMap<Topic, u32>;
type Follower = Box<dyn FnMut(&PartitionCounts) + Send>;

pub struct InputTopics {
    pub(super) input: KafkaInput,
    pub(super) orphans: OrphanWatch,
    cluster_id: Option<String>,
    state: Mutex<State>,
    revision: AtomicU64,
    followers: Mutex<Vec<Follower>>,
}

fn shared_consumer(input: &KafkaInput) -> Result<Arc<Consumer>, Problem> {
    static CONSUMERS: SharedClients<Consumer> = SharedClients::new();
    let config = properties::for_consumer(&KafkaInput::plain(&input.connection, input.selection.clone()), 0);
    CONSUMERS.get(&input.connection, || client::create(&input.connection, &config, Inbox::quiet()))
}

impl InputTopics {
    /// Checks the input against the cluster. It joins no group and commits nothing.
    pub fn make(input: &KafkaInput) -> Result<Arc<Self>, Problem> {
        let (consumer, cluster_id) = offsets::connect(input, 0)?;
        let counts = offsets::required_counts(&consumer, &input.selection)?;
        let topics = Arc::new(Self {
            input: input.clone(),
            orphans: OrphanWatch::new(input),
            cluster_id,
            state: Mutex::default(),
            revision: AtomicU64::new(0),
            followers: Mutex::default(),
        });
        let ask = || offsets::topic_ids(&consumer, counts.keys());
        let ids = ask().or_else(|_| ask()).or_else(|_| ask()).map_err(client::unanswered)?;
        if ids.is_empty() && !counts.is_empty() && client::has_admin_api(consumer.client()) {
            warn!(
                "these brokers give no topic ids, as before Kafka 2.8, so stop the router before you delete a topic that it reads and make it again"
            );
        }
        topics.add_partitions(&consumer, counts, ids, input.start)?;
        topics.find_ends(&consumer)?;
        if matches!(input.start, Start::At(_))
            && topics.partitions().values().any(|partition| partition.stored.is_some())
        {
            warn!("the group has stored offsets, which win over the start time; to replay, leave the group out");
        }

        let weak = Arc::downgrade(&topics);
        thread::Builder::new()
            .name("input-topics".to_owned())
            .spawn(in_this_span(move || Self::watch(&weak, consumer)))
            .map_err(Problem::failed)?;
        Ok(topics)
    }

    /// Refuses a cluster that is too old for offsets in a transaction. Topic ids came later than all that this needs.
    pub fn require_fencing(&self, what: &str, otherwise: &str) -> Result<(), Problem> {
        if self.topic_ids().is_empty() { versions::require_fencing(&self.input, what, otherwise) } else { Ok(()) }
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    pub fn partition_counts(&self) -> PartitionCounts {
        self.state.lock().counts.clone()
    }

    /// It is given the counts now, and again after each change.
    pub fn follow(&self, mut follower: impl FnMut(&PartitionCounts) + Send + 'static) {
        let mut followers = self.followers.lock();
        follower(&self.partition_counts());
        followers.push(Box::new(follower));
    }

    /// How many offsets of a run with an end are done, and how many there are.
    pub fn progress(&self) -> (u64, u64) {
        let state = self.state.lock();
        let spans =
            state.partitions.values().filter_map(|it| Some((it.settled.min(it.end?) - it.first, it.end? - it.first)));
        spans.fold((0, 0), |(done, total), span| (done + span.0.max(0) as u64, total + span.1.max(0) as u64))
    }

    /// For when the reading begins, since a run that is refused before then skips nothing.
    pub(super) fn report_skips(&self) {
        let skipped = std::mem::take(&mut self.state.lock().unreported_skips);
        if skipped > 0 && self.input.group.is_some() {
            info!(
                "where the group has stored nothing it starts at `latest`, and leaves {skipped} earlier offsets unread"
            );
        }
    }

    /// Changes when partitions come or go, and when the ends become known.
    pub(super) fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    pub(super) fn partitions(&self) -> BTreeMap<TopicPartition, Partition> {
        self.state.lock().partitions.clone()
    }

    pub(super) fn partition(&self, key: &TopicPartition) -> Option<Partition> {
        self.state.lock().partitions.get(key).cloned()
    }

    /// A partition that appeared after the end has nothing to read.
    pub(super) fn end_of(&self, key: &TopicPartition) -> Option<i64> {
        let state = self.state.lock();
        state.knows_ends.then(|| state.partitions.get(key).and_then(|partition| partition.end).unwrap_or(0))
    }

    pub(super) fn topic_ids(&self) -> TopicIds {
        self.state.lock().ids.clone()
    }

    pub(super) fn knows_ends(&self) -> bool {
        self.state.lock().knows_ends
    }

    pub(super) fn settle(&self, key: &TopicPartition, offset: i64) {
        if let Some(partition) = self.state.lock().partitions.get_mut(key) {
            partition.settled = partition.settled.max(offset);
        }
    }

    /// Every partition has reached its end, here or in another router of the group.
    pub(super) fn is_done(&self) -> bool {
        let state = self.state.lock();
        state.knows_ends
            && state.partitions.values().all(|partition| partition.end.is_none_or(|end| partition.settled >= end))
    }

    pub(super) fn trouble(&self) -> Option<String> {
        let state = self.state.lock();
        match &self.input.selection {
            Selection::Pattern(pattern) if state.counts.is_empty() => Some(format!("no topic matches `{pattern}` yet")),
            _ => state.trouble.clone(),
        }
    }

    fn add_partitions(
        &self,
        consumer: &Consumer,
        counts: PartitionCounts,
        ids: TopicIds,
        start: Start,
    ) -> Result<(), Problem> {
        let wanted = self.wanted(&counts)?;
        let known = self.forget_replaced(&counts, ids);
        let new: Vec<TopicPartition> = wanted.keys().filter(|key| !known.contains(key)).cloned().collect();
        let ask = |when| offsets::at(consumer, &new, when).map_err(|error| offsets::unanswered(consumer, &error));
        // In this order, so that a group which is moving cannot seem to be out of range.
        let lows = ask(Offset::Beginning)?;
        let stored = self.stored(consumer, &new)?;
        let highs = ask(Offset::End)?;
        let timed = if let Start::At(time) = start { ask(Offset::Offset(time.0))? } else { Offsets::new() };

        // A reader of uncommitted records can have left the group behind an open transaction.
        let is_ahead = |(key, offset): (&TopicPartition, &i64)| highs.get(key).is_some_and(|high| offset > high);
        let written = stored.iter().any(is_ahead).then(|| offsets::uncommitted_ends(&self.input, &new)).flatten();

        // A run stores every start at once, so a partition without one, beside those with one, has come since.
        let is_pattern = matches!(self.input.selection, Selection::Pattern(_));
        let resumed: BTreeSet<_> = stored.keys().map(|key| &key.topic).collect();
        let has_come_since = |key: &TopicPartition| resumed.contains(&key.topic) || (is_pattern && !resumed.is_empty());

        let mut state = self.state.lock();
        for key in new {
            let (low, high) = (lows.get(&key).copied().unwrap_or(0), highs.get(&key).copied().unwrap_or(0));
            let stored = stored.get(&key).copied();
            let start = match wanted[&key] {
                None if start == Start::Earliest => None,
                None if start == Start::Latest && stored.is_none() && has_come_since(&key) => {
                    info!("{key} is new to the group, so it is read from its beginning");
                    None
                }
                None if start == Start::Latest && stored.is_none() => {
                    state.unreported_skips += high - low;
                    Some(high)
                }
                given => given.or(timed.get(&key).copied()).or(Some(high)),
            };
            let mut first = stored.or(start).unwrap_or(low);
            if !(low..=written.as_ref().and_then(|ends| ends.get(&key).copied()).unwrap_or(high)).contains(&first) {
                if self.input.out_of_range == OutOfRange::Stop {
                    return Err(offsets::out_of_range(&key, first, low, high));
                }
                first = low;
            }
            let next = state.numbers.len();
            let number = *state.numbers.entry(key.clone()).or_insert(next);
            state.partitions.insert(key, Partition { start, stored, number, high, end: None, first, settled: first });
        }
        if state.counts != counts {
            state.counts = counts;
            self.revision.fetch_add(1, Ordering::Release);
        }
        Ok(())
    }

    /// Where a deleted topic started says nothing about a new one of its name. Returns the partitions that remain.
    fn forget_replaced(&self, counts: &PartitionCounts, new_ids: TopicIds) -> BTreeSet<TopicPartition> {
        let State { partitions, ids, .. } = &mut *self.state.lock();
        let is_replaced = |topic| matches!((ids.get(topic), new_ids.get(topic)), (Some(old), Some(new)) if old != new);
        let gone: BTreeSet<_> = partitions
            .keys()
            .map(|key| &key.topic)
            .filter(|topic| !counts.contains_key(*topic) || is_replaced(*topic))
            .cloned()
            .collect();
        partitions.retain(|key, _| !gone.contains(&key.topic));
        ids.extend(new_ids);
        partitions.keys().cloned().collect()
    }

    /// Each partition to read, with the offset that the config gives it.
    fn wanted(&self, counts: &PartitionCounts) -> Result<BTreeMap<TopicPartition, Option<i64>>, Problem> {
        let Selection::Partitions(specs) = &self.input.selection else {
            let all = counts.iter().flat_map(|(topic, &count)| {
                (0..count as i32).map(|number| (TopicPartition { topic: topic.clone(), partition: number }, None))
            });
            return Ok(all.collect());
        };
        let checked = specs.iter().map(|spec| match counts.get(&spec.topic).copied().unwrap_or(0) {
            count if spec.partition < count as i32 => {
                Ok((TopicPartition { topic: spec.topic.clone(), partition: spec.partition }, spec.offset))
            }
            count => Err(Problem::failed(format!(
                "`{}` has {count} partitions, so it has no partition {}",
                spec.topic, spec.partition
            ))
            .help("correct `input.kafka.partitions`, which counts from 0")),
        });
        checked.collect()
    }

    fn stored(&self, consumer: &Consumer, keys: &[TopicPartition]) -> Result<Offsets, Problem> {
        let keys = if self.input.group.is_some() { keys } else { &[] };
        offsets::stored(consumer, keys).map_err(|error| match offsets::unanswered(consumer, &error) {
            problem if offsets::is_held_back(&error) => problem
                .help("check the group's coordinator, or try again once no open transaction holds the group's offsets"),
            problem => problem,
        })
    }

    /// Fixes the ends, once their time has come.
    fn find_ends(&self, consumer: &Consumer) -> Result<(), Problem> {
        let timed = match self.input.end {
            _ if self.knows_ends() => return Ok(()),
            Some(End::Current) => Offsets::new(),
            Some(End::At(time)) if time <= Time::now() => {
                let keys = self.refresh_highs(consumer)?;
                offsets::at(consumer, &keys, Offset::Offset(time.0))
                    .map_err(|error| offsets::unanswered(consumer, &error))?
            }
            _ => return Ok(()),
        };
        let ends: Offsets = self
            .partitions()
            .into_iter()
            .map(|(key, it)| (key.clone(), timed.get(&key).copied().unwrap_or(it.high)))
            .collect();
        self.warn_of_open_transactions(consumer, &ends);
        let mut state = self.state.lock();
        for (key, partition) in &mut state.partitions {
            partition.end = ends.get(key).copied();
        }
        state.knows_ends = true;
        self.revision.fetch_add(1, Ordering::Release);
        Ok(())
    }

    /// To a reader of committed records, a partition ends where its oldest open transaction begins.
    fn warn_of_open_transactions(&self, consumer: &Consumer, ends: &Offsets) {
        let keys: Vec<TopicPartition> = ends.keys().cloned().collect();
        // In this order, so that a record which has only just come cannot seem to be held back.
        let written = offsets::uncommitted_ends(&self.input, &keys).unwrap_or_default();
        let stable = offsets::at(consumer, &keys, Offset::End).unwrap_or_default();
        for (key, end) in ends {
            if let Some(written) = written.get(key).filter(|written| *written > end && stable.get(key) == Some(end)) {
                warn!(
                    "{key} has an open transaction at offset {end}, so this run ends there, and leaves the offsets up to {} for a run after its producer has ended it",
                    written - 1
                );
            }
        }
    }

    /// Returns the partitions that still exist.
    fn refresh_highs(&self, consumer: &Consumer) -> Result<Vec<TopicPartition>, Problem> {
        let keys: Vec<TopicPartition> = self.wanted(&self.partition_counts())?.into_keys().collect();
        let highs = offsets::at(consumer, &keys, Offset::End).map_err(|error| offsets::unanswered(consumer, &error))?;
        for (key, partition) in &mut self.state.lock().partitions {
            partition.high = highs.get(key).copied().unwrap_or(partition.high);
        }
        Ok(keys)
    }

    fn has_changed(&self, counts: &PartitionCounts, ids: &TopicIds) -> bool {
        let (state, wanted) = (self.state.lock(), self.wanted(counts));
        let lacks_partitions = wanted.map_or(true, |wanted| !wanted.keys().eq(state.partitions.keys()));
        lacks_partitions || state.counts != *counts || ids.iter().any(|(topic, id)| state.ids.get(topic) != Some(id))
    }

    fn refresh(&self, consumer: &Consumer) -> Result<(), Problem> {
        let counts = offsets::partition_counts(consumer, &self.input.selection).map_err(|(_, problem)| problem)?;
        let ids = offsets::topic_ids(consumer, counts.keys()).map_err(client::unanswered)?;
        if self.has_changed(&counts, &ids) {
            // The shared consumer has no group to ask about. All that a partition holds which appears now is new.
            self.add_partitions(&offsets::connect(&self.input, 0)?.0, counts, ids, Start::Earliest)?;
            let counts = self.partition_counts();
            self.followers.lock().iter_mut().for_each(|follower| follower(&counts));
        }
        self.refresh_highs(consumer).map(drop)
    }

    /// Learns how far the group's other routers have come.
    fn follow_group(&self, consumer: &Consumer) -> Result<(), Problem> {
        if self.input.joins_group() && self.knows_ends() {
            let keys: Vec<TopicPartition> = self.partitions().into_keys().collect();
            let partitions = self.partitions();
            for (key, offset) in self.stored(consumer, &keys)? {
                // The offset from before the start may be one that is out of range.
                if partitions.get(&key).is_some_and(|partition| partition.stored != Some(offset)) {
                    self.settle(&key, offset);
                }
            }
        }
        Ok(())
    }

    fn watch(topics: &Weak<Self>, mut consumer: Arc<Consumer>) {
        // Only a run with an end keeps asking for its group's offsets.
        if let Some(Ok(shared)) =
            topics.upgrade().filter(|it| it.input.end.is_none()).map(|it| shared_consumer(&it.input))
        {
            consumer = shared;
        }
        let consumer = &*consumer;
        let (mut refreshed, mut interval) = (Instant::now(), REFRESH / 20);
        loop {
            thread::sleep(interval);
            let Some(topics) = topics.upgrade() else { return };
            let mut result = topics.find_ends(consumer).and_then(|()| topics.follow_group(consumer));
            let is_due = refreshed.elapsed() >= if topics.trouble().is_some() { REFRESH / 5 } else { REFRESH };
            if is_due {
                offsets::poll(consumer);
                result = result.and(topics.refresh(consumer));
                if result.is_ok() {
                    topics.orphans.look(consumer, &topics.partitions().into_keys().collect::<Vec<_>>());
                }
                refreshed = Instant::now();
            }
            if is_due || result.is_err() {
                topics.state.lock().trouble = result.err().map(|problem| problem.message);
            }
            let is_waiting = topics.input.end.is_some() || topics.trouble().is_some();
            interval = if is_waiting { REFRESH / 20 } else { REFRESH.saturating_sub(refreshed.elapsed()) };
        }
    }
}

//! Which partitions a consumer holds: those that its group assigns, or its part of the input if it joins none.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use router_core::{AssignedPartition, Event, GroupEvent, GroupRequest, Problem, Topic, TopicPartition};
use tracing::{info, warn};

use super::KafkaConsumer;
use super::fetch_state::FetchState;
use crate::client::Rebalance;
use crate::native::Membership;
use crate::offsets::{self, Offsets, TopicIds};
use crate::properties;

/// How long after a lost session one of its requests may still reach the coordinator.
const LATE_REQUESTS: Duration = Duration::from_secs(120);

/// A rebalance that the group is waiting for this consumer to answer.
pub enum PendingRebalance {
    /// Until their stored offsets are known.
    Assign(Vec<TopicPartition>),
    /// Until the worker releases them.
    Revoke(Rebalance, Vec<TopicPartition>),
}

impl KafkaConsumer {
    pub fn request_of_group(&mut self, request: GroupRequest) {
        let released = self.release();
        self.note(released);
        if let GroupRequest::Rewind = request {
            for (partition, state) in &mut self.assigned {
                (state.is_reading, state.is_rewinding, state.next) = (false, true, None);
                if let Some(batches) = &mut self.batches {
                    batches.fetcher.pause(partition);
                }
            }
        }
    }

    pub(super) fn follow_topics(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let revision = Some(self.topics.revision());
        if self.is_stopped || std::mem::replace(&mut self.topics_revision, revision) == revision {
            return Ok(());
        }
        let counts = self.topics.partition_counts();
        for (partition, state) in &mut self.assigned {
            (state.end, state.partition_count) = (self.topics.end_of(partition), counts.get(&partition.topic).copied());
        }
        if self.joins_group() {
            return self.subscribe(counts.into_keys().collect());
        }
        let mut new = self.topics.partitions();
        new.retain(|partition, known| {
            known.number % self.settings.workers == self.settings.worker && !self.assigned.contains_key(partition)
        });
        let stored = new.iter().filter_map(|(partition, known)| Some((partition.clone(), known.stored?))).collect();
        let starts = self.assign(&new.into_keys().collect::<Vec<_>>(), &stored, &self.topics.topic_ids(), events)?;
        Ok(self.client.incremental_assign(&starts)?)
    }

    fn subscribe(&mut self, topics: Vec<Topic>) -> Result<()> {
        if topics != self.subscription && !topics.is_empty() {
            self.client.subscribe(&topics.iter().map(Topic::as_str).collect::<Vec<_>>())?;
            if self.subscription.is_empty() {
                self.joining_since.get_or_insert_with(Instant::now);
            }
            self.subscription = topics;
        }
        Ok(())
    }

    /// Returns the list for librdkafka, with where each partition begins.
    pub(super) fn assign(
        &mut self,
        partitions: &[TopicPartition],
        stored: &Offsets,
        ids: &TopicIds,
        events: &mut Vec<Event>,
    ) -> Result<TopicPartitionList> {
        let (counts, known_ids) = (self.topics.partition_counts(), self.topics.topic_ids());
        let (mut starts, mut assigned) = (Vec::new(), Vec::new());
        for partition in partitions {
            let (topic, committed) = (&partition.topic, stored.get(partition).copied());
            let topic_id = ids.get(topic).or(known_ids.get(topic)).copied();
            let is_same_topic = known_ids.get(topic).is_none_or(|&known| Some(known) == topic_id);
            let first = self.topics.partition(partition).filter(|_| is_same_topic).and_then(|known| known.start);
            let start = committed.or(first);
            let queue = self.messages.queue.gather(&self.client, topic, partition.partition);
            let state = FetchState {
                topic_id,
                partition_count: counts.get(topic).copied(),
                end: self.topics.end_of(partition),
                is_reading: true,
                is_rewinding: false,
                is_paused: false,
                next: start,
                done: start,
                _queue: queue.context("a partition has no queue")?,
            };
            self.assigned.insert(partition.clone(), state);
            starts.push((partition, start.map_or(Offset::Beginning, Offset::Offset)));
            if let Some(batches) = &mut self.batches {
                batches.fetcher.start(partition, start, topic_id, Instant::now());
            }
            assigned.push(AssignedPartition { partition: partition.clone(), start, committed });
        }
        events.push(Event::Group(GroupEvent::Assigned(assigned)));
        let starts = offsets::list(starts)?;
        if self.batches.is_some() && starts.count() > 0 {
            // It pauses only a partition that it knows, which each has been since it was given its queue.
            self.client.pause(&starts)?;
            starts.elements().iter().try_for_each(|paused| paused.error())?;
        }
        Ok(starts)
    }

    pub(super) fn follow_rebalances(&mut self, events: &mut Vec<Event>) -> Result<()> {
        if self.rebalance.is_none() {
            let next = self.client.context().rebalances.lock().pop_front();
            self.rebalance = next.map(|rebalance| self.begin_rebalance(rebalance, events));
        }
        if let Some(PendingRebalance::Revoke(_, partitions)) = &self.rebalance
            && self.client.assignment_lost()
        {
            let fate = if self.settings.is_transactional { "is aborted" } else { "may be written twice" };
            warn!("the group took this worker's partitions away; what they had in flight {fate}");
            if self.client.client().fatal_error().is_none() {
                self.lost_at = Some(Instant::now());
            }
            events.push(Event::Group(GroupEvent::Lost(partitions.clone())));
            self.release()?;
        }
        Ok(())
    }

    fn begin_rebalance(&mut self, rebalance: Rebalance, events: &mut Vec<Event>) -> PendingRebalance {
        let mut partitions = match &rebalance {
            Rebalance::Assign(list) => return PendingRebalance::Assign(offsets::partitions(list)),
            Rebalance::Revoke(list) => offsets::partitions(list),
        };
        partitions.retain(|partition| self.assigned.contains_key(partition));
        for partition in &partitions {
            if let Some(state) = self.assigned.get_mut(partition) {
                (state.is_reading, state.is_rewinding) = (false, false);
            }
            if let Some(batches) = &mut self.batches {
                batches.fetcher.stop(partition);
            }
        }
        events.push(Event::Group(GroupEvent::Revoked(partitions.clone())));
        PendingRebalance::Revoke(rebalance, partitions)
    }

    fn release(&mut self) -> Result<()> {
        let revoking = self.rebalance.take_if(|pending| matches!(pending, PendingRebalance::Revoke(..)));
        let Some(PendingRebalance::Revoke(rebalance, partitions)) = revoking else { return Ok(()) };
        let released: Vec<_> =
            partitions.iter().filter_map(|partition| self.assigned.remove_entry(partition)).collect();
        rebalance.answer(&self.client)?;
        for (partition, state) in &released {
            self.metrics.set_lag(&partition.topic, partition.partition, None);
            // A pause would outlast the assignment.
            if state.is_paused {
                self.client.resume(&offsets::list([(partition, Offset::Invalid)])?)?;
            }
        }
        self.announce("gave up", &partitions);
        Ok(())
    }

    pub(super) fn announce(&self, what: &str, partitions: &[TopicPartition]) {
        let mut sorted = partitions.to_vec();
        sorted.sort();
        for of_topic in sorted.chunk_by(|a, b| a.topic == b.topic) {
            let numbers: Vec<_> = of_topic.iter().map(|it| it.partition).collect();
            info!(worker = self.settings.worker, "{what} `{}` partitions {numbers:?}", of_topic[0].topic);
        }
        self.metrics.rebalances.inc_by(u64::from(!partitions.is_empty()));
    }

    /// Subscribing anew is the one way that librdkafka offers to start a rebalance.
    pub(super) fn adopt_orphans(&mut self) {
        if self.rebalance.is_none() && !self.is_stopped && self.topics.orphans.take_alarm() {
            warn!("the group has left partitions without an owner; joining it again, so that it hands them out");
            self.client.unsubscribe();
            (self.subscription, self.topics_revision) = (Vec::new(), None);
        }
    }

    /// One that is expelled amid a rebalance joins again under a new id, and librdkafka reports no loss.
    pub(super) fn follow_member_id(&mut self) {
        let is_static = properties::instance_id(&self.topics.input).is_some();
        let Some(membership) = is_static.then(|| Membership::of(&self.client)).flatten() else { return };
        let member_id = membership.generation().member_id;
        // The id is empty while it joins. That can take long, and a late commit waits behind it, so its end counts too.
        if self.member_id.as_ref().is_some_and(|before| *before != member_id) {
            self.lost_at = Some(Instant::now());
        }
        if self.member_id.is_some() || !member_id.is_empty() {
            self.member_id = Some(member_id);
        }
    }

    /// A static member that has rejoined is fenced by its own late commit, as if it were another's.
    /// That is fatal to a consumer, so a new one takes its place.
    pub(super) fn recover(&mut self, error: &KafkaError, events: &mut Vec<Event>) -> Result<()> {
        let (code, reason) = self.client.client().fatal_error().unwrap_or((Code::Fatal, error.to_string()));
        // This consumer can commit no more, so a stop must not wait for that.
        events.push(Event::Group(GroupEvent::Lost(self.assigned.keys().cloned().collect())));
        self.follow_member_id();
        let is_own_doing = self.lost_at.is_some_and(|at| at.elapsed() < LATE_REQUESTS);
        if code != Code::FencedInstanceId || !is_own_doing {
            let help = match code {
                Code::FencedInstanceId => "give each router its own `instance_id`",
                Code::UnreleasedInstanceId => {
                    "give each router its own `instance_id`; after a crash, start again when its session has ended"
                }
                _ => "check the group's settings",
            };
            bail!(Problem::failed(format!("the consumer cannot go on: {reason}")).help(help));
        }
        warn!("joining the group anew, because a request of the last session has fenced this one");
        for partition in self.assigned.keys() {
            self.metrics.set_lag(&partition.topic, partition.partition, None);
        }
        let fresh = Self::new(&self.topics, self.settings, &self.metrics, &self.waker)?;
        let fenced = std::mem::replace(self, fresh);
        (self.is_stopped, self.wanted_bytes, self.status) =
            (fenced.is_stopped, fenced.wanted_bytes, fenced.status.clone());
        fenced.close(Instant::now());
        Ok(())
    }
}

//! Which partitions a consumer holds: those that its group assigns, or its part of the input if it joins none.

use std::time::Instant;

use anyhow::{Context, Result};
use rdkafka::consumer::Consumer as _;
use rdkafka::{Offset, TopicPartitionList};
use router_core::{AssignedPartition, Event, GroupEvent, GroupRequest, Topic, TopicPartition};
use tracing::{info, warn};

use super::KafkaConsumer;
use super::fetch_state::FetchState;
use crate::client::Rebalance;
use crate::native::Queue;
use crate::offsets::{self, Offsets, TopicIds};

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
            for (partition, state) in self.assigned.iter_mut().filter(|(_, state)| !state.is_lost) {
                (state.is_reading, state.is_rewinding, state.next) = (false, true, None);
                if let Some(batches) = &mut self.batches {
                    batches.fetcher.pause(partition);
                }
            }
        }
    }

    pub(super) fn follow_topics(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let revision = Some(self.topics.revision());
        // librdkafka puts off unsubscribing during a rebalance, and a subscription would then cancel it.
        if self.is_stopped || self.topics_revision == revision || self.assigned.values().any(|state| state.is_lost) {
            return Ok(());
        }
        self.topics_revision = revision;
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
            let queue = Queue::of_partition(&self.client, topic, partition.partition, Some(&self.messages.queue));
            let state = FetchState {
                topic_id,
                partition_count: counts.get(topic).copied(),
                end: self.topics.end_of(partition),
                is_reading: true,
                is_rewinding: false,
                is_paused: false,
                is_lost: false,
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
            if self.client.client().fatal_error().is_none() {
                self.lost_at = Some(Instant::now());
            }
            self.lose(partitions.clone(), events)?;
        }
        Ok(())
    }

    /// Others may have these partitions already, so nothing more of them is read or committed.
    pub(super) fn lose(&mut self, partitions: Vec<TopicPartition>, events: &mut Vec<Event>) -> Result<()> {
        let fate = if self.settings.is_transactional { "is aborted" } else { "may be written twice" };
        warn!("the group took this worker's partitions away; what they had in flight {fate}");
        self.stop_reading(&partitions, true);
        events.push(Event::Group(GroupEvent::Lost(partitions)));
        // The worker no longer answers a revocation.
        self.release()
    }

    fn begin_rebalance(&mut self, rebalance: Rebalance, events: &mut Vec<Event>) -> PendingRebalance {
        let mut partitions = match &rebalance {
            Rebalance::Assign(list) => return PendingRebalance::Assign(offsets::partitions(list)),
            Rebalance::Revoke(list) => offsets::partitions(list),
        };
        partitions.retain(|partition| self.assigned.contains_key(partition));
        self.stop_reading(&partitions, false);
        events.push(Event::Group(GroupEvent::Revoked(partitions.clone())));
        PendingRebalance::Revoke(rebalance, partitions)
    }

    fn stop_reading(&mut self, partitions: &[TopicPartition], are_lost: bool) {
        for partition in partitions {
            if let Some(state) = self.assigned.get_mut(partition) {
                (state.is_reading, state.is_rewinding) = (false, false);
                state.is_lost |= are_lost;
            }
            if let Some(batches) = &mut self.batches {
                batches.fetcher.stop(partition);
            }
        }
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
}

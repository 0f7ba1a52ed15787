//! Which partitions a consumer holds: from the plan, and from its group.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tracing::{info, warn};

use super::{KafkaSource, Pending};
use crate::flow::{Claim, Event, Source, Topic};
use crate::kafka::assignment::Held;
use crate::kafka::client::Rebalance;
use crate::kafka::offsets::{self, Key, Offsets, TopicIds};
use crate::problem::Problem;

/// How long after a lost session one of its requests may still reach the coordinator.
const LATE_REQUESTS: Duration = Duration::from_secs(120);

impl KafkaSource {
    pub(super) fn follow_plan(&mut self) -> Result<()> {
        let revision = Some(self.plan.revision());
        if self.is_stopped || std::mem::replace(&mut self.plan_revision, revision) == revision {
            return Ok(());
        }
        let counts = self.plan.partition_counts();
        for held in self.assignment.iter_mut() {
            (held.end, held.partition_count) = (self.plan.end_of(&held.key), counts.get(&held.key.0).copied());
        }
        if self.plan.input.joins_group() {
            let topics: Vec<Topic> = counts.into_keys().collect();
            if topics != self.subscription && !topics.is_empty() {
                self.consumer.subscribe(&topics.iter().map(Topic::as_str).collect::<Vec<_>>())?;
                self.joining_since = self.joining_since.or(self.subscription.is_empty().then(Instant::now));
                self.subscription = topics;
            }
            return Ok(());
        }
        let mut new = self.plan.partitions();
        new.retain(|key, it| it.number % self.worker.1 == self.worker.0 && self.assignment.claim(key).is_none());
        let stored = new.iter().filter_map(|(key, partition)| Some((key.clone(), partition.stored?))).collect();
        let partitions = self.take_on(&new.into_keys().collect::<Vec<_>>(), &stored, &self.plan.topic_ids())?;
        Ok(self.consumer.incremental_assign(&partitions)?)
    }

    /// Returns the list to assign, with where each partition begins.
    pub(super) fn take_on(
        &mut self,
        keys: &[Key],
        stored: &Offsets,
        ids: &TopicIds,
    ) -> Result<rdkafka::TopicPartitionList> {
        let (counts, planned_ids) = (self.plan.partition_counts(), self.plan.topic_ids());
        let mut starts = Vec::new();
        for key in keys {
            let committed = stored.get(key).copied();
            let topic_id = ids.get(&key.0).or(planned_ids.get(&key.0)).copied();
            let is_as_planned = planned_ids.get(&key.0).is_none_or(|&planned| Some(planned) == topic_id);
            let first = self.plan.partition(key).filter(|_| is_as_planned).and_then(|partition| partition.start);
            let start = committed.or(first);
            starts.push((key, start.map_or(Offset::Beginning, Offset::Offset)));
            self.assignment.insert(Held {
                _queue: self.records.gather(&self.consumer, &key.0, key.1).context("a partition has no queue")?,
                key: key.clone(),
                partition_count: counts.get(&key.0).copied(),
                end: self.plan.end_of(key),
                is_reading: true,
                is_rewinding: false,
                is_paused: false,
                is_disowned: false,
                needs_renewal: false,
                topic_id,
                first,
                next: start,
                // So `latest` is committed at once, and means the same after a restart.
                settled: start,
                committed,
            });
        }
        Ok(offsets::list(starts)?)
    }

    pub(super) fn start_rebalance(&mut self, events: &mut Vec<Event>) {
        let Some(rebalance) = self.consumer.context().rebalances.lock().pop_front() else { return };
        self.pending = Some(match &rebalance {
            Rebalance::Assign(partitions) => Pending::Assign(offsets::keys(partitions)),
            Rebalance::Revoke(partitions) => {
                let claims: Vec<_> =
                    offsets::keys(partitions).iter().filter_map(|key| self.assignment.claim(key)).collect();
                for claim in &claims {
                    self.assignment
                        .get_mut(*claim)
                        .into_iter()
                        .for_each(|held| (held.is_reading, held.is_rewinding) = (false, false));
                }
                events.push(Event::Revoked(claims.clone()));
                Pending::Revoke(rebalance, claims)
            }
        });
    }

    pub(super) fn announce(&self, what: &str, keys: &[Key]) {
        let mut keys = keys.to_vec();
        keys.sort();
        for partitions in keys.chunk_by(|a, b| a.0 == b.0) {
            let numbers: Vec<_> = partitions.iter().map(|(_, number)| number).collect();
            info!(worker = self.worker.0, "{what} `{}` partitions {numbers:?}", partitions[0].0);
        }
        self.metrics.rebalances.inc_by(u64::from(!keys.is_empty()));
    }

    pub(super) fn is_revoking_lost_partitions(&self) -> bool {
        matches!(self.pending, Some(Pending::Revoke(..))) && self.consumer.assignment_lost()
    }

    /// Subscribing anew is the one way that librdkafka offers to start a rebalance.
    pub(super) fn adopt_orphans(&mut self) {
        if self.pending.is_none() && !self.is_stopped && self.plan.orphans.take_alarm() {
            warn!("the group has left partitions without an owner; joining it again, so that it hands them out");
            self.consumer.unsubscribe();
            (self.subscription, self.plan_revision) = (Vec::new(), None);
        }
    }

    pub(super) fn lose(&mut self, claims: Vec<Claim>, events: &mut Vec<Event>) -> Result<()> {
        let fate = if self.transactions.is_some() { "is aborted" } else { "may be written twice" };
        warn!("the group took this worker's partitions away; what they had in flight {fate}");
        self.lost_at = self.consumer.client().fatal_error().is_none().then(Instant::now);
        events.push(Event::Lost(claims));
        self.release()
    }

    /// A static member that has rejoined is fenced by its own late commit, as if it were another's.
    /// That is fatal to a consumer, so a new one takes its place.
    pub(super) fn recover(&mut self, error: &KafkaError, events: &mut Vec<Event>) -> Result<()> {
        let (code, reason) = self.consumer.client().fatal_error().unwrap_or((Code::Fatal, error.to_string()));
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
        events.push(Event::Lost(self.assignment.claims().collect()));
        self.assignment.iter_mut().for_each(|held| self.metrics.set_lag(&held.key.0, held.key.1, None));
        let fresh =
            Self::new(&self.plan, self.worker, self.prefetch, self.transactions.clone(), &self.metrics, &self.waker)?;
        let mut fenced = std::mem::replace(self, fresh);
        (self.assignment, self.is_stopped, fenced.transactions) =
            (fenced.assignment.successor(), fenced.is_stopped, None);
        Box::new(fenced).close(Instant::now());
        Ok(())
    }
}

//! What a static member must see to itself, because neither librdkafka nor the group does. A fatal error is
//! handled here for every member, since only a static one can recover from it.
//!
//! One whose session ends amid a rebalance joins again under a new member id, and librdkafka reports no loss. It claims
//! its old partitions, which another member may hold by then. Both are then of the current generation, so the group
//! would take the commits of both. Partitions are therefore lost with the id that they were assigned to, and the member
//! joins once more without them.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use router_core::{Event, GroupEvent, Problem};
use tracing::warn;

use super::KafkaConsumer;
use crate::native::Membership;

/// How long after a lost session one of its requests may still reach the coordinator.
const LATE_REQUESTS: Duration = Duration::from_secs(120);

impl KafkaConsumer {
    /// Must also come before each assignment, so that the new partitions go with the present id.
    pub(super) fn follow_member_id(&mut self, events: &mut Vec<Event>) -> Result<()> {
        if !self.note_member_id() {
            return Ok(());
        }
        if self.assigned.values().any(|state| !state.is_lost) {
            self.lose(self.assigned.keys().cloned().collect(), events)?;
        }
        // Without an id it cannot leave, and would get back what the group has granted to its claim, with no rebalance.
        let has_id = self.member_id.as_ref().is_some_and(|id| !id.is_empty());
        if has_id && !self.assigned.is_empty() && !self.is_stopped {
            self.join_again();
        }
        Ok(())
    }

    /// Returns whether it has changed.
    fn note_member_id(&mut self) -> bool {
        let Some(known) = &mut self.member_id else { return false };
        let Some(membership) = Membership::of(&self.client) else { return false };
        let before = std::mem::replace(known, membership.generation().member_id);
        let has_changed = before != *known;
        // The id is empty while it joins. That can take long, and a late commit waits behind it, so its end counts too.
        if has_changed && (!before.is_empty() || self.joining_since.is_none()) {
            self.lost_at = Some(Instant::now());
        }
        has_changed
    }

    pub(super) fn adopt_orphans(&mut self) {
        if self.rebalance.is_none() && !self.is_stopped && self.topics.orphans.take_alarm() {
            warn!("the group has left partitions without an owner; joining it again, so that it hands them out");
            self.join_again();
        }
    }

    /// Subscribing anew is the one way that librdkafka offers to start a rebalance. `follow_topics` does that half.
    fn join_again(&mut self) {
        self.client.unsubscribe();
        (self.subscription, self.topics_revision) = (Vec::new(), None);
    }

    /// A static member that has rejoined is fenced by its own late commit, as if it were another's.
    /// That is fatal to a consumer, so a new one takes its place.
    pub(super) fn recover(&mut self, error: &KafkaError, events: &mut Vec<Event>) -> Result<()> {
        let (code, reason) = self.client.client().fatal_error().unwrap_or((Code::Fatal, error.to_string()));
        // This consumer can commit no more, so a stop must not wait for that.
        events.push(Event::Group(GroupEvent::Lost(self.assigned.keys().cloned().collect())));
        self.note_member_id();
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

//! The source's part in transactions: what it proposes to commit, and going back to what was committed.

use anyhow::Result;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;

use super::KafkaSource;
use crate::flow::{Event, Source};
use crate::kafka::STALL;
use crate::kafka::native::Membership;
use crate::kafka::offsets::{self, Key, Offsets};
use crate::kafka::transaction::{Ending, Proposal, SharedTransactions};

impl KafkaSource {
    pub(super) fn follow_transactions(&mut self, shared: &SharedTransactions, events: &mut Vec<Event>) -> Result<()> {
        let ending = shared.borrow_mut().poll();
        match ending {
            Ok(None) => Ok(()),
            Ok(Some(Ending::Committed(commit, membership))) => {
                commit.offsets.iter().for_each(|(_, key, offset)| self.plan.settle(key, *offset));
                self.checked_membership = Some(membership);
                self.note_commit(commit, events);
                Ok(())
            }
            Ok(Some(Ending::Rewind)) => self.rewind(events),
            Ok(Some(Ending::Replaced(topic))) => self.rewind(events).and(Err(self.disown(&topic))),
            Err(error) => self.rewind(events).and(Err(error)),
        }
    }

    pub(super) fn awaits_producer(&self) -> bool {
        self.transactions.as_ref().is_some_and(|shared| shared.borrow().is_starting())
    }

    pub(super) fn propose(&mut self, shared: &SharedTransactions) {
        let mut transactions = shared.borrow_mut();
        if !transactions.is_complete || !transactions.is_settled() {
            return;
        }
        let commit = self.assignment.uncommitted();
        if commit.offsets.is_empty() {
            // Copies without offsets are not fenced by the group.
            transactions.doom();
            return transactions.skip();
        }
        // In this order, so that a loss which the membership does not show yet will fence it.
        let Some(membership) = Membership::of(&self.consumer) else { return };
        let identity = membership.identity();
        // A broker takes the offsets of someone who claims to be no member, unchecked.
        let is_outside = self.plan.input.joins_group() && (identity.0.is_empty() || identity.1 < 0);
        if is_outside || self.consumer.assignment_lost() {
            return;
        }
        let has_changed = self.checked_membership.as_ref() != Some(&identity);
        let expected = has_changed.then(|| self.assignment.stored_offsets());
        transactions.commit(&self.consumer, Proposal { commit, membership, expected });
    }

    /// The worker drops all that it holds. Each partition then waits to hear where the group stands.
    fn rewind(&mut self, events: &mut Vec<Event>) -> Result<()> {
        events.push(Event::Lost(self.assignment.claims().collect()));
        self.checked_membership = None;
        let released = self.release();
        self.assignment.start_over();
        released
    }

    pub(super) fn resume_rewound(&mut self, keys: &[Key], stored: &Offsets) -> Result<()> {
        for held in self.assignment.iter_mut().filter(|held| held.is_rewinding && keys.contains(&held.key)) {
            let committed = stored.get(&held.key).copied();
            // A stored offset can expire.
            let start = committed.or(held.committed).or(held.first);
            let position = offsets::list([(&held.key, start.map_or(Offset::Beginning, Offset::Offset))])?;
            if std::mem::take(&mut held.is_paused) {
                self.consumer.resume(&position)?;
            }
            let sought = self.consumer.seek_partitions(position, STALL);
            // One that has not begun to fetch cannot seek yet, and is tried again.
            if sought.is_ok_and(|list| list.elements().iter().all(|element| element.error().is_ok())) {
                (held.next, held.settled, held.committed) = (start, start, committed);
                (held.is_rewinding, held.is_reading) = (false, true);
                committed.into_iter().for_each(|offset| self.plan.settle(&held.key, offset));
            }
        }
        Ok(())
    }
}

//! The batches of one partition, from their first sending to their answer, and their sequence numbers.
//!
//! The rules follow from how a broker treats an idempotent producer:
//!
//! - It remembers five batches, and takes only the next sequence. So five may be in flight, and those behind a
//!   failed one fail too.
//! - It takes any sequence from a producer that it does not know. So one is in flight until one is acknowledged.
//!   It forgets a producer whose last records have old timestamps, so such batches too travel one at a time, and
//!   wait while a batch that was given up may still be on its way.
//! - It acknowledges a used sequence without a look at the content. So a batch that may have landed is only ever sent
//!   again as it was, or else under a new epoch.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use router_core::{Receipt, Rejection};
use router_records::{ProducerEpoch, RecordBatch, Stamp, StampedBatch};

use crate::Ticket;
use crate::messages::Appended;

pub const MOST_IN_FLIGHT: usize = 5;
/// After this long without an acknowledgement, the broker may have forgotten the producer.
const MEMORY: Duration = Duration::from_secs(10);

struct Outgoing {
    batch: RecordBatch,
    default_timestamp: Option<i64>,
    /// Once it has landed, its timestamps keep the broker from forgetting the producer until then.
    remembered_until: Instant,
    /// It is not sent, and is rejected when it is the first.
    rejection: Option<Rejection>,
    sent: Option<(Ticket, Instant)>,
    may_have_landed: bool,
    /// It has landed, though a batch before it has no such answer yet.
    was_acknowledged: bool,
    was_corrupt: bool,
}

impl Outgoing {
    fn is_sent_in(&self, ticket: Ticket) -> bool {
        self.sent.is_some_and(|(sent_in, _)| sent_in == ticket)
    }
}

/// What a broker said of a batch.
pub enum Outcome {
    Written(Appended),
    Failed {
        may_have_landed: bool,
    },
    OutOfOrder,
    Rejected(Rejection),
    /// It may have been damaged on its way, or the broker may be one that says so of any bad record.
    Corrupt(Rejection),
}

pub enum Conclusion {
    Written(Receipt),
    /// It will be sent again.
    Retry,
    /// The broker lacks batches that it has acknowledged. The rest need a new epoch.
    Gap,
    /// A batch has landed ahead of one that has not.
    Overtaken,
}

pub struct Sequencer {
    batches: VecDeque<Outgoing>,
    /// `None` until it sends, and when it needs a new epoch.
    pub producer: Option<ProducerEpoch>,
    /// That of the first batch.
    sequence: i32,
    leader: i32,
    /// Until when the broker is sure to know the producer.
    known_until: Option<Instant>,
    /// A batch has failed, so nothing is sent until all have their answers.
    is_draining: bool,
    /// That of the first batch.
    rejection: Option<Rejection>,
    /// Until then a batch that was given up may arrive, which a broker takes if it has forgotten the producer.
    pub strays_until: Instant,
    pub failures: u32,
    pub not_before: Instant,
}

impl Sequencer {
    pub fn new(now: Instant) -> Self {
        Self {
            batches: VecDeque::new(),
            producer: None,
            sequence: 0,
            leader: -1,
            known_until: None,
            is_draining: false,
            rejection: None,
            strays_until: now,
            failures: 0,
            not_before: now,
        }
    }

    pub fn push(
        &mut self,
        batch: RecordBatch,
        default_timestamp: Option<i64>,
        remembered_until: Instant,
        rejection: Option<Rejection>,
    ) {
        self.batches.push_back(Outgoing {
            batch,
            default_timestamp,
            remembered_until,
            rejection,
            sent: None,
            may_have_landed: false,
            was_acknowledged: false,
            was_corrupt: false,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn has_unsent(&self) -> bool {
        self.batches.iter().any(|outgoing| outgoing.sent.is_none())
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.batches.iter().any(|outgoing| outgoing.is_sent_in(ticket))
    }

    /// When the oldest batch that is in flight was sent.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.batches.iter().find_map(|outgoing| outgoing.sent).map(|(_, since)| since)
    }

    /// It does not wait for an old leader, which may never answer.
    pub fn follow(&mut self, leader: i32, now: Instant) {
        if std::mem::replace(&mut self.leader, leader) != leader {
            for outgoing in &mut self.batches {
                outgoing.may_have_landed |= outgoing.sent.take().is_some();
            }
            (self.known_until, self.not_before) = (None, now);
        }
    }

    /// The size of the batch that may leave now, if any may.
    pub fn sendable(&mut self, now: Instant) -> Option<usize> {
        self.is_draining &= self.waiting_since().is_some();
        let index = self.batches.iter().position(|outgoing| outgoing.sent.is_none())?;
        let stays_known = self.batches.iter().take(index).all(|earlier| now < earlier.remembered_until);
        let is_known = self.known_until.is_some_and(|until| now < until) && stays_known;
        let may_leave =
            index < if is_known { MOST_IN_FLIGHT } else { 1 } && !self.is_draining && self.rejection.is_none();
        let outgoing = &self.batches[index];
        let lets_strays_in = (outgoing.remembered_until..self.strays_until).contains(&now);
        let may_leave = may_leave && outgoing.rejection.is_none() && !lets_strays_in;
        may_leave.then(|| outgoing.batch.size())
    }

    /// Takes the batch that `sendable` has shown.
    pub fn send(
        &mut self,
        producer: ProducerEpoch,
        is_transactional: bool,
        ticket: Ticket,
        now: Instant,
    ) -> Option<StampedBatch> {
        if self.producer.replace(producer) != Some(producer) {
            (self.sequence, self.known_until) = (0, None);
        }
        let mut sequence = self.sequence;
        for outgoing in &mut self.batches {
            if outgoing.sent.is_none() {
                outgoing.sent = Some((ticket, now));
                return Some(outgoing.batch.stamped(Stamp { producer, sequence, is_transactional }));
            }
            sequence = following(sequence, outgoing.batch.count());
        }
        None
    }

    /// `None` if it no longer waits for that request.
    pub fn hear(&mut self, ticket: Ticket, outcome: Outcome, now: Instant) -> Option<Conclusion> {
        let index = self.batches.iter().position(|outgoing| outgoing.is_sent_in(ticket))?;
        let has_later_landed = self.batches.iter().skip(1).any(|outgoing| outgoing.was_acknowledged);
        let outgoing = &mut self.batches[index];
        outgoing.sent = None;
        match outcome {
            Outcome::Written(Appended { offset, log_append_time }) if index == 0 => {
                let Outgoing { batch, default_timestamp, remembered_until, .. } = self.batches.pop_front()?;
                let count = batch.count();
                self.sequence = following(self.sequence, count);
                (self.known_until, self.failures) = (Some(remembered_until.min(now + MEMORY)), 0);
                let receipt =
                    Receipt { count: count as usize, offset, partition: None, log_append_time, default_timestamp };
                return Some(Conclusion::Written(receipt));
            }
            // Sent again in its turn, it gets the same answer.
            Outcome::Written(_) => (outgoing.may_have_landed, outgoing.was_acknowledged) = (true, true),
            Outcome::Failed { may_have_landed } => outgoing.may_have_landed |= may_have_landed,
            Outcome::OutOfOrder | Outcome::Rejected(_) | Outcome::Corrupt(_) if index > 0 => {}
            // One that may have landed is refused like this once a stray has reset the broker's sequence.
            Outcome::OutOfOrder if has_later_landed && !outgoing.may_have_landed => return Some(Conclusion::Overtaken),
            Outcome::OutOfOrder => {
                self.is_draining = true;
                return Some(Conclusion::Gap);
            }
            Outcome::Corrupt(_) if !outgoing.was_corrupt => outgoing.was_corrupt = true,
            Outcome::Rejected(rejection) | Outcome::Corrupt(rejection) => self.rejection = Some(rejection),
        }
        let has_later_landed = has_later_landed || self.batches[index].was_acknowledged;
        if self.rejection.is_some() && has_later_landed && !self.batches[0].may_have_landed {
            return Some(Conclusion::Overtaken);
        }
        self.is_draining = true;
        // Its topic may be another by the time that it is sent again.
        if self.rejection.is_none() {
            self.known_until = None;
        }
        (index == 0 && self.rejection.is_none()).then_some(Conclusion::Retry)
    }

    /// The rejection of the first batch, once those behind it have their answers too.
    pub fn take_rejection(&mut self) -> Option<Rejection> {
        if self.waiting_since().is_some() {
            return None;
        }
        self.rejection.take().or_else(|| self.batches.front_mut()?.rejection.take())
    }

    /// Drops every batch. Returns true if one may have landed or may yet, so that its sequence is not free.
    pub fn clear(&mut self) -> bool {
        self.rejection = None;
        let is_in_doubt = self.batches.iter().any(|outgoing| outgoing.may_have_landed || outgoing.sent.is_some());
        self.batches.clear();
        is_in_doubt
    }
}

/// Sequences wrap from the largest `i32` to 0.
fn following(sequence: i32, count: u32) -> i32 {
    sequence.wrapping_add_unsigned(count) & i32::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_wraps_to_zero() {
        assert_eq!([following(5, 3), following(i32::MAX, 1), following(i32::MAX - 1, 5)], [8, 0, 3]);
    }
}

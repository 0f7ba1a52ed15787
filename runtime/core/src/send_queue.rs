//! Orders the copies for one destination, and finds the one that a broker refuses.
//!
//! A broker refuses a whole batch for one bad record, and an idempotent producer carries on with the next batch.
//! Resending the innocent records would then reorder them. So a queue has one batch in flight at a time, and halves
//! a refused batch until the bad record fails alone.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::write::Write;
use crate::{Batching, ProduceError, Receipt, Run};

const BACKOFF: Duration = Duration::from_millis(250);

pub struct SendQueue {
    waiting: VecDeque<Write>,
    waiting_copies: usize,
    waiting_bytes: usize,
    in_flight: Option<InFlight>,
    /// What the broker has taken in a transaction that has not committed, in order.
    uncommitted: Vec<(Write, Receipt)>,
    /// The reason that the last batch was put off, if one was given, and when to try again.
    outage: Option<(Option<String>, Instant)>,
    limits: Batching,
    /// The size of the next batch. It shrinks when the broker refuses, and grows back to the limits.
    window_copies: usize,
    window_bytes: usize,
    /// What `window_bytes` may grow to for now.
    ceiling: usize,
    /// This many copies at the front include one that was refused.
    suspects: usize,
}

struct InFlight {
    writes: VecDeque<Write>,
    bytes: usize,
    sent: Instant,
}

/// What came of a batch. The copies that are in neither field are back at the front of the queue.
#[derive(Default)]
pub struct Answer {
    pub written: Vec<(Write, Receipt)>,
    /// One copy, which has failed alone.
    pub rejected: Option<Write>,
}

impl SendQueue {
    pub fn new(limits: Batching) -> Self {
        Self {
            waiting: VecDeque::new(),
            waiting_copies: 0,
            waiting_bytes: 0,
            in_flight: None,
            uncommitted: Vec::new(),
            outage: None,
            limits,
            window_copies: limits.records,
            window_bytes: limits.bytes,
            ceiling: limits.bytes,
            suspects: 0,
        }
    }

    pub fn push(&mut self, write: Write) {
        self.waiting_copies += write.len();
        self.waiting_bytes += write.wire_bytes;
        self.waiting.push_back(write);
    }

    /// Only while no batch is in flight.
    pub fn push_front(&mut self, write: Write) {
        self.waiting_copies += write.len();
        self.waiting_bytes += write.wire_bytes;
        self.waiting.push_front(write);
    }

    /// Every copy has been taken by the broker, if perhaps only into a transaction.
    pub fn is_flushed(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.is_flushed() && self.uncommitted.is_empty()
    }

    pub fn bytes_in_flight(&self) -> usize {
        self.in_flight.as_ref().map_or(0, |batch| batch.bytes)
    }

    pub fn backlog(&self) -> usize {
        self.waiting_bytes + self.bytes_in_flight()
    }

    pub fn bytes(&self) -> usize {
        self.waiting_bytes + self.sent().map(|write| write.wire_bytes).sum::<usize>()
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &Write> {
        self.in_flight.iter().flat_map(|batch| &batch.writes)
    }

    /// The writes that have left: those in flight, and those in the open transaction.
    pub fn sent(&self) -> impl Iterator<Item = &Write> {
        self.in_flight().chain(self.uncommitted.iter().map(|(write, _)| write))
    }

    pub fn unanswered(&self) -> impl Iterator<Item = &Write> {
        self.in_flight().chain(&self.waiting)
    }

    pub fn is_unanswered_for(&self, patience: Duration, now: Instant) -> bool {
        self.in_flight.as_ref().is_some_and(|batch| now > batch.sent + patience)
    }

    /// `Some` while the destination is failing, with the reason if it gave one.
    pub fn outage(&self) -> Option<Option<&str>> {
        let (why, _) = self.outage.as_ref()?;
        (!self.is_flushed()).then_some(why.as_deref())
    }

    /// When the next batch should leave. A time in the past is when its oldest copy was queued.
    pub fn due(&self, hurry: bool) -> Option<Instant> {
        let oldest = self.waiting.front()?.queued;
        let is_full =
            self.suspects > 0 || self.waiting_copies >= self.window_copies || self.waiting_bytes >= self.window_bytes;
        match self.outage {
            _ if self.in_flight.is_some() => None,
            Some((_, retry_at)) => Some(retry_at),
            None if hurry || is_full => Some(oldest),
            None => Some(oldest + self.limits.linger),
        }
    }

    /// Takes the next batch from the front. One oversized copy travels alone.
    pub fn send(&mut self, now: Instant) -> Vec<Run> {
        let most = if self.suspects > 0 { (self.suspects / 2).max(1) } else { self.window_copies };
        let (mut writes, mut copies, mut bytes) = (VecDeque::new(), 0, 0);
        while let Some(front) = self.waiting.front_mut() {
            let fitting = fitting(front, most.saturating_sub(copies), self.window_bytes.saturating_sub(bytes));
            let write = match if copies == 0 { fitting.max(1) } else { fitting } {
                0 => break,
                count => take_front(&mut self.waiting, count),
            };
            copies += write.len();
            bytes += write.wire_bytes;
            writes.push_back(write);
        }
        self.waiting_copies -= copies;
        self.waiting_bytes -= bytes;
        let runs = writes.iter().map(|write| write.run.clone()).collect();
        self.in_flight = Some(InFlight { writes, bytes, sent: now });
        runs
    }

    pub fn hear(&mut self, receipts: &[Receipt], error: Option<&ProduceError>, now: Instant) -> Answer {
        let mut answer = Answer::default();
        let Some(InFlight { mut writes, .. }) = self.in_flight.take() else { return answer };
        for mut receipt in receipts.iter().copied() {
            self.widen(receipt.count);
            while receipt.count > 0 && !writes.is_empty() {
                let write = take_front(&mut writes, receipt.count);
                let count = write.len();
                answer.written.push((write, Receipt { count, ..receipt }));
                receipt.count -= count;
                receipt.offset = receipt.offset.map(|offset| offset + count as i64);
            }
        }
        self.outage = None;
        match error {
            Some(ProduceError::Rejected { too_large, .. }) => answer.rejected = self.narrow(&mut writes, *too_large),
            Some(ProduceError::Outage(why)) => self.outage = Some((why.clone(), now + BACKOFF)),
            Some(ProduceError::TransactionFailed) | None => {}
        }
        for write in writes.into_iter().rev() {
            self.push_front(write);
        }
        answer
    }

    fn widen(&mut self, written: usize) {
        self.suspects = self.suspects.saturating_sub(written);
        self.window_copies = self.window_copies.saturating_mul(8).min(self.limits.records);
        self.window_bytes = grown(self.window_bytes).min(self.ceiling);
    }

    /// Returns the copy to blame, once it has failed alone.
    fn narrow(&mut self, refused: &mut VecDeque<Write>, too_large: bool) -> Option<Write> {
        let copies = refused.iter().map(Write::len).sum();
        if copies > 1 {
            self.suspects = copies;
            if too_large {
                // Perhaps no copy is at fault, and the topic just takes small batches.
                self.window_bytes = refused.iter().map(|write| write.wire_bytes).sum::<usize>() / 2;
            }
            return None;
        }
        // Bad records often come together, and a small batch is cheap to refuse.
        (self.suspects, self.window_copies) = (0, 1);
        refused.pop_front()
    }

    /// Keeps batches from growing back to a size that was refused. A transaction needs all of its to pass.
    pub fn hold_size(&mut self) {
        self.ceiling = self.window_bytes;
    }

    pub fn keep_until_commit(&mut self, written: Vec<(Write, Receipt)>) {
        self.uncommitted.extend(written);
    }

    pub fn take_committed(&mut self) -> Vec<(Write, Receipt)> {
        self.ceiling = grown(self.ceiling).min(self.limits.bytes);
        std::mem::take(&mut self.uncommitted)
    }

    /// Puts what an aborted transaction held back in its place.
    pub fn restore_aborted(&mut self) {
        self.suspects = 0;
        while let Some((write, _)) = self.uncommitted.pop() {
            self.push_front(write);
        }
    }

    /// Replaces each waiting write with what `keep` leaves of it.
    pub fn retain(&mut self, mut keep: impl FnMut(Write) -> Option<Write>) {
        (self.waiting_copies, self.waiting_bytes) = (0, 0);
        for write in std::mem::take(&mut self.waiting) {
            if let Some(kept) = keep(write) {
                self.push(kept);
            }
        }
        self.suspects = self.suspects.min(self.waiting_copies);
    }

    /// Gives back the memory of a burst.
    pub fn shrink(&mut self) {
        self.waiting.shrink_to_fit();
    }
}

/// How many of a write's first copies fit in this room.
fn fitting(write: &Write, copies: usize, mut bytes: usize) -> usize {
    if write.len() <= copies && write.wire_bytes <= bytes {
        return write.len();
    }
    let mut count = 0;
    for draft in write.run.drafts().iter().take(copies) {
        let Some(left) = bytes.checked_sub(draft.wire_size(write.run.batch())) else { break };
        bytes = left;
        count += 1;
    }
    count
}

/// Takes the first write, or its first `most` copies. There must be one.
fn take_front(writes: &mut VecDeque<Write>, most: usize) -> Write {
    if writes[0].len() > most {
        return writes[0].split_front(most);
    }
    writes.pop_front().expect("it was just looked at")
}

fn grown(bytes: usize) -> usize {
    bytes.saturating_add(bytes / 16 + 1)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::budget::Account;
    use crate::ledger::Ledger;
    use crate::partition::PartitionId;
    use crate::write::{Purpose, SourceBatch};
    use crate::{Batch, Draft};

    fn records(runs: &[Run]) -> Vec<u32> {
        runs.iter().flat_map(Run::drafts).map(|draft| draft.record).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn exactly_the_bad_records_are_blamed_and_the_rest_are_written_once_in_order(
            given in vec((prop::bool::weighted(0.05), 1..60usize), 0..300),
            run_length in 1..40usize,
            topic_limit in 80..2000usize,
            outages in vec(prop::bool::weighted(0.2), 0..50),
        ) {
            let (now, mut ledger, mut batch) = (crate::some_instant(), Ledger::default(), Batch::sample());
            for (offset, (_, size)) in given.iter().enumerate() {
                batch.push(offset as i64, None, None, Some(&vec![0; *size]), []);
            }
            let source = SourceBatch::new(batch, PartitionId::default(), 0, &Account::default());
            let drafts: Vec<_> = (0..given.len() as u32).map(|record| Draft { record, changes: None }).collect();
            let size = |record: &u32| drafts[*record as usize].wire_size(&source.batch);
            let mut queue = SendQueue::new(Batching { linger: Duration::ZERO, records: 64, bytes: 3000 });
            for drafts in drafts.chunks(run_length) {
                queue.push(Write::admit(Run::new(&source, drafts.to_vec(), Purpose::DeadLetter), &mut ledger, now));
            }
            let (mut written, mut blamed, mut outages) = (Vec::new(), Vec::new(), outages.into_iter());

            while !queue.is_empty() {
                let sent = records(&queue.send(now));
                let too_large = sent.iter().map(size).sum::<usize>() > topic_limit;
                let answer = if outages.next() == Some(true) {
                    queue.hear(&[], Some(&ProduceError::Outage(None)), now)
                } else if too_large || sent.iter().any(|&record| given[record as usize].0) {
                    queue.hear(&[], Some(&ProduceError::Rejected { why: String::new(), too_large }), now)
                } else {
                    queue.hear(&[Receipt { count: sent.len(), ..Receipt::default() }], None, now)
                };
                written.extend(answer.written.into_iter().map(|(write, _)| write.run));
                blamed.extend(answer.rejected.map(|write| write.run));
            }

            let (bad, good): (Vec<_>, Vec<_>) =
                (0..given.len() as u32).partition(|record| given[*record as usize].0 || size(record) > topic_limit);
            prop_assert_eq!((records(&written), records(&blamed), queue.backlog()), (good, bad, 0));
        }
    }
}

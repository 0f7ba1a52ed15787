//! Orders the copies for one destination, packs them into batches, and finds those that a broker refuses.
//!
//! A broker refuses a whole batch for one bad record. It mostly names the bad ones, and the rest are then sent
//! again without them. Where it does not, the batch is halved until the bad record fails alone. The batches behind a
//! refused one come back too, so for a while after a refusal only one is in flight.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use router_records::RecordBatch;

use crate::write::Write;
use crate::{Batching, Inflation, Problem, ProduceError, Receipt, Rejection, Run};

const BACKOFF: Duration = Duration::from_millis(250);
/// A batch that is not full waits this long for the answer to the one before it, and so grows under load.
const SPACING: Duration = Duration::from_millis(20);
/// About what it takes to route one fetch. Any longer, and the records that wait cost more memory than they save time.
const BACKLOG_LINGER: Duration = Duration::from_millis(20);
/// How many batches in a row must be taken after a refusal, before the queue trusts its copies again.
const WARY_BATCHES: u32 = 8;
/// Few batches are merged from more.
const USUAL_WRITES: usize = 32;

pub struct SendQueue {
    waiting: VecDeque<Write>,
    waiting_copies: usize,
    waiting_bytes: usize,
    /// The oldest first.
    in_flight: VecDeque<InFlight>,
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
    /// This many copies at the front were in a refused batch, and the broker found no fault with them.
    cleared: usize,
    /// What is left of `WARY_BATCHES`.
    wariness: u32,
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
    /// Single copies, each with the broker's reason.
    pub rejected: Vec<(Write, String)>,
}

/// How source batches that could be forwarded are treated.
#[derive(Clone, Copy)]
pub struct Packing {
    /// A smaller one is merged with its neighbours, if it has any.
    pub smallest_to_forward: usize,
    pub inflation: Inflation,
}

/// How soon a batch leaves that is not full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// Copies are scattered, and the input has a backlog, which delays them more than a longer wait does.
    Low,
    Usual,
    /// It lingers no longer.
    WithOthers,
    Now,
}

impl SendQueue {
    pub fn new(limits: Batching) -> Self {
        Self {
            waiting: VecDeque::new(),
            waiting_copies: 0,
            waiting_bytes: 0,
            in_flight: VecDeque::new(),
            uncommitted: Vec::new(),
            outage: None,
            limits,
            window_copies: limits.records,
            window_bytes: limits.bytes,
            ceiling: limits.bytes,
            suspects: 0,
            cleared: 0,
            wariness: 0,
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
        self.waiting.is_empty() && self.in_flight.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.is_flushed() && self.uncommitted.is_empty()
    }

    pub fn bytes_in_flight(&self) -> usize {
        self.in_flight.iter().map(|batch| batch.bytes).sum()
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
        self.in_flight.front().is_some_and(|batch| now > batch.sent + patience)
    }

    /// `Some` while the destination is failing, with the reason if it gave one.
    pub fn outage(&self) -> Option<Option<&str>> {
        let (why, _) = self.outage.as_ref()?;
        (!self.is_flushed()).then_some(why.as_deref())
    }

    /// Whether a batch is due that could share its request with others.
    pub fn has_lingered(&self, urgency: Urgency, now: Instant) -> bool {
        let has_lingered = |write: &Write| write.queued + self.linger(urgency) <= now;
        self.limits.in_flight > 1 && self.in_flight.is_empty() && self.waiting.front().is_some_and(has_lingered)
    }

    fn linger(&self, urgency: Urgency) -> Duration {
        match urgency {
            Urgency::Low if self.limits.in_flight > 1 => self.limits.linger.max(BACKLOG_LINGER),
            Urgency::Low | Urgency::Usual => self.limits.linger,
            Urgency::WithOthers | Urgency::Now => Duration::ZERO,
        }
    }

    /// When the next batch should leave. A time in the past is when its oldest copy was queued.
    pub fn due(&self, urgency: Urgency, packing: Packing) -> Option<Instant> {
        let (front, is_wary) = (self.waiting.front()?, self.wariness > 0 || self.outage.is_some());
        if self.in_flight.len() >= if is_wary { 1 } else { self.limits.in_flight } {
            return None;
        }
        let is_full = self.suspects + self.cleared > 0
            || self.waiting_copies >= self.window_copies
            || self.waiting_bytes >= self.window_bytes.min(self.limits.enough_bytes)
            || self.may_forward(front, packing.smallest_to_forward);
        let lingered = front.queued + self.linger(urgency);
        Some(match (&self.outage, self.in_flight.back()) {
            (Some((_, retry_at)), _) => *retry_at,
            _ if is_full || urgency == Urgency::Now => front.queued,
            (None, Some(last)) => lingered.max(last.sent + SPACING),
            (None, None) => lingered,
        })
    }

    fn may_forward(&self, write: &Write, smallest: usize) -> bool {
        write
            .run
            .stored()
            .is_some_and(|stored| self.takes_whole(stored, if write.run.is_sealed() { 0 } else { smallest }))
    }

    pub fn takes_whole(&self, stored: &RecordBatch, smallest: usize) -> bool {
        let fits = (smallest..=self.window_bytes).contains(&stored.size());
        let fits = fits && stored.count() as usize <= self.window_copies;
        fits && self.wariness == 0 && self.limits.forwarding.takes(stored)
    }

    /// Takes the next batch from the front. One oversized copy travels alone. An `Err` is the first write, which is
    /// sealed and cannot be inflated.
    pub fn send(&mut self, packing: Packing, now: Instant) -> Result<Vec<Run>, Box<(Write, Problem)>> {
        let smallest = if self.waiting.len() == 1 { 0 } else { packing.smallest_to_forward };
        let writes = match self.waiting.front() {
            Some(front) if self.may_forward(front, smallest) => [self.take_waiting(usize::MAX)].into(),
            _ => self.merge(packing)?,
        };
        let runs = writes.iter().map(|write| write.run.clone()).collect();
        let bytes = writes.iter().map(|write| write.wire_bytes).sum();
        self.in_flight.push_back(InFlight { writes, bytes, sent: now });
        Ok(runs)
    }

    fn merge(&mut self, packing: Packing) -> Result<VecDeque<Write>, Box<(Write, Problem)>> {
        let most = match (self.suspects, self.cleared) {
            (0, 0) => self.window_copies,
            (0, cleared) => cleared,
            (suspects, _) => (suspects / 2).max(1),
        };
        let mut writes = VecDeque::<Write>::with_capacity(self.waiting.len().min(USUAL_WRITES));
        let (mut copies, mut bytes) = (0, 0);
        while let Some(front) = self.waiting.front() {
            if let Some(first) = writes.front() {
                let may_merge = self.limits.forwarding.may_merge(first.run.batch().codec(), front.run.batch().codec());
                let is_full = copies >= most || bytes >= self.window_bytes;
                if is_full || !may_merge || self.may_forward(front, packing.smallest_to_forward) {
                    break;
                }
            }
            if front.run.is_sealed() {
                match self.open_front(packing.inflation) {
                    Ok(()) => continue,
                    Err(problem) if writes.is_empty() => {
                        return Err(Box::new((self.take_waiting(usize::MAX), problem)));
                    }
                    // It fails again when it is the first.
                    Err(_) => break,
                }
            }
            let fitting = fitting(front, most - copies, self.window_bytes.saturating_sub(bytes));
            let write = match if copies == 0 { fitting.max(1) } else { fitting } {
                0 => break,
                count => self.take_waiting(count),
            };
            copies += write.len();
            bytes += write.wire_bytes;
            writes.push_back(write);
        }
        Ok(writes)
    }

    fn take_waiting(&mut self, most: usize) -> Write {
        let write = take_front(&mut self.waiting, most);
        self.waiting_copies -= write.len();
        self.waiting_bytes -= write.wire_bytes;
        write
    }

    /// Puts the next part of the first write, which is sealed, ahead of the rest of it.
    fn open_front(&mut self, inflation: Inflation) -> Result<(), Problem> {
        let part = self.waiting[0].open_front(inflation)?;
        self.waiting_copies -= part.len();
        if self.waiting[0].len() == 0 {
            drop(self.take_waiting(usize::MAX));
        }
        self.push_front(part);
        Ok(())
    }

    pub fn hear(&mut self, receipts: &[Receipt], error: Option<&ProduceError>, now: Instant) -> Answer {
        let mut answer = Answer::default();
        let Some(InFlight { mut writes, .. }) = self.in_flight.pop_front() else { return answer };
        answer.written.reserve(writes.len());
        for mut receipt in receipts.iter().copied() {
            self.widen(receipt.count);
            while receipt.count > 0 && !writes.is_empty() {
                let write = take_front(&mut writes, receipt.count);
                let count = write.len();
                answer.written.push((write, Receipt { count, ..receipt }));
                receipt.count -= count;
                receipt.offset = receipt.offset.map(|offset| offset.saturating_add(count as i64));
            }
        }
        self.outage = None;
        if !writes.is_empty() {
            match error {
                Some(ProduceError::Rejected(rejection)) => answer.rejected = self.blame(&mut writes, rejection),
                Some(ProduceError::Outage(why)) => self.outage = Some((why.clone(), now + BACKOFF)),
                Some(ProduceError::TransactionFailed) | None => {}
            }
            writes.extend(self.in_flight.drain(..).flat_map(|batch| batch.writes));
        }
        for write in writes.into_iter().rev() {
            self.push_front(write);
        }
        answer
    }

    fn widen(&mut self, written: usize) {
        self.suspects = self.suspects.saturating_sub(written);
        self.cleared = self.cleared.saturating_sub(written);
        if self.suspects == 0 {
            self.wariness = self.wariness.saturating_sub(1);
        }
        self.window_copies = self.window_copies.saturating_mul(8).min(self.limits.records);
        self.window_bytes = grown(self.window_bytes).min(self.ceiling);
    }

    /// Takes out of a refused batch the copies that are known to be at fault.
    fn blame(&mut self, refused: &mut VecDeque<Write>, rejection: &Rejection) -> Vec<(Write, String)> {
        let copies = refused.iter().map(Write::len).sum();
        (self.suspects, self.cleared, self.wariness) = (0, 0, WARY_BATCHES);
        // It is sent again inflated, a part at a time, and each part has its own answer.
        if refused[0].run.is_sealed() {
            return Vec::new();
        }
        if rejection.culprits.last_key_value().is_some_and(|(&last, _)| last < copies) {
            self.cleared = copies - rejection.culprits.len();
            return take_culprits(refused, &rejection.culprits);
        }
        if copies > 1 {
            self.suspects = copies;
            if rejection.too_large {
                // Perhaps no copy is at fault, and the topic just takes small batches.
                self.window_bytes = refused.iter().map(|write| write.wire_bytes).sum::<usize>() / 2;
            }
            return Vec::new();
        }
        // Bad records often come together, and a small batch is cheap to refuse.
        self.window_copies = 1;
        vec![(take_front(refused, 1), rejection.why.clone())]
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
        (self.suspects, self.cleared) = (0, 0);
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
        self.cleared = self.cleared.min(self.waiting_copies);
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

/// Each index must be that of a copy.
fn take_culprits(refused: &mut VecDeque<Write>, culprits: &BTreeMap<usize, String>) -> Vec<(Write, String)> {
    let (mut rest, mut next, mut blamed) = (std::mem::take(refused), 0, Vec::new());
    for (&index, why) in culprits {
        while next < index {
            next += refused.push_back_mut(take_front(&mut rest, index - next)).len();
        }
        blamed.push((take_front(&mut rest, 1), why.clone()));
        next += 1;
    }
    refused.append(&mut rest);
    blamed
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
    use crate::{Batch, Draft, Forwarding, Size};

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
            (in_flight, names_culprits) in (1..=5usize, any::<bool>()),
        ) {
            let (now, mut ledger, mut batch) = (crate::some_instant(), Ledger::default(), Batch::sample());
            for (offset, (_, size)) in given.iter().enumerate() {
                batch.push(offset as i64, None, None, Some(&vec![0; *size]), []);
            }
            let source = SourceBatch::new(batch, PartitionId::default(), 0, &Account::default());
            let drafts: Vec<_> = (0..given.len() as u32).map(|record| Draft { record, changes: None }).collect();
            let size = |record: &u32| drafts[*record as usize].wire_size(&source.batch);
            let mut queue = SendQueue::new(Batching { linger: Duration::ZERO, records: 64, bytes: 3000, enough_bytes: 3000, in_flight, forwarding: Forwarding::Never, seals: false });
            for drafts in drafts.chunks(run_length) {
                queue.push(Write::admit(Run::new(&source, drafts.to_vec(), Purpose::DeadLetter), &mut ledger, now));
            }
            let (mut written, mut blamed, mut outages) = (Vec::new(), Vec::new(), outages.into_iter());

            let packing = Packing { smallest_to_forward: 0, inflation: Inflation { limit: Size(1), part_bytes: 1 } };
            let mut unanswered = VecDeque::new();
            while !queue.is_empty() {
                while queue.due(Urgency::Now, packing).is_some() {
                    unanswered.push_back(records(&queue.send(packing, now).ok().unwrap()));
                }
                prop_assert!(unanswered.len() <= in_flight);
                let sent = unanswered.pop_front().unwrap();
                let too_large = sent.iter().map(size).sum::<usize>() > topic_limit;
                let bad: Vec<_> = (0..sent.len()).filter(|&index| given[sent[index] as usize].0).collect();
                let error = if outages.next() == Some(true) {
                    Some(ProduceError::Outage(None))
                } else {
                    let named = bad.iter().filter(|_| names_culprits && !too_large).map(|&index| (index, String::new()));
                    let rejection = Rejection { too_large, culprits: named.collect(), ..Rejection::default() };
                    (too_large || !bad.is_empty()).then_some(ProduceError::Rejected(rejection))
                };
                let count = if error.is_some() { 0 } else { sent.len() };
                let receipts = [Receipt { count, ..Receipt::default() }];
                let answer = queue.hear(&receipts[..count.min(1)], error.as_ref(), now);
                if error.is_some() {
                    unanswered.clear();
                }
                written.extend(answer.written.into_iter().map(|(write, _)| write.run));
                blamed.extend(answer.rejected.into_iter().map(|(write, _)| write.run));
            }
            blamed.sort_by_key(|run| run.drafts()[0].record);

            let (bad, good): (Vec<_>, Vec<_>) =
                (0..given.len() as u32).partition(|record| given[*record as usize].0 || size(record) > topic_limit);
            prop_assert_eq!((records(&written), records(&blamed), queue.backlog()), (good, bad, 0));
        }
    }
}

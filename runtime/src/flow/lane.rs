//! Orders the copies for one destination partition, and finds the one that a broker refuses.
//!
//! A broker refuses a whole batch for one bad record, and an idempotent producer
//! carries on with the next batch. Resending the innocent records would then
//! reorder them. So a lane has one *round* out at a time, which travels as one
//! batch, and halves a refused round until the bad record fails alone.

use std::collections::VecDeque;

#[derive(Clone, Copy, Debug)]
pub struct RoundLimits {
    pub records: usize,
    pub bytes: usize,
}

pub struct Lane<T> {
    /// With their sizes. The round that is out is the front of the queue.
    queue: VecDeque<(T, usize)>,
    out: usize,
    bytes: usize,
    limits: RoundLimits,
    /// Within `limits`: starts at one record, and shrinks when the broker refuses.
    window: RoundLimits,
    /// What `window.bytes` may grow to for now.
    ceiling: usize,
    /// This many at the front include one that was refused.
    suspects: usize,
}

impl<T> Lane<T> {
    pub fn new(limits: RoundLimits) -> Self {
        let window = RoundLimits { records: 1, ..limits };
        Self { queue: VecDeque::new(), out: 0, bytes: 0, limits, window, ceiling: limits.bytes, suspects: 0 }
    }

    pub fn push(&mut self, item: T, size: usize) {
        self.bytes += size;
        self.queue.push_back((item, size));
    }

    /// Only between rounds.
    pub fn push_front(&mut self, item: T, size: usize) {
        debug_assert_eq!(self.out, 0);
        self.bytes += size;
        self.queue.push_front((item, size));
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Some are not in the round that is out.
    pub fn has_waiting(&self) -> bool {
        self.queue.len() > self.out
    }

    /// How many are in the round that is out.
    pub fn out(&self) -> usize {
        self.out
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Waiting longer would not make the next round larger.
    pub fn has_full_round(&self) -> bool {
        self.suspects > 0 || self.queue.len() >= self.window.records || self.bytes >= self.window.bytes
    }

    /// The length and the bytes of the next round. One oversized record travels alone.
    pub fn next_round(&self) -> (usize, usize) {
        let most = if self.suspects > 0 { (self.suspects / 2).max(1) } else { self.window.records };
        let (mut length, mut bytes) = (0, 0);
        for (_, size) in self.queue.iter().take(most) {
            if length > 0 && bytes + size > self.window.bytes {
                break;
            }
            length += 1;
            bytes += size;
        }
        (length, bytes)
    }

    pub fn front(&self, length: usize) -> impl Iterator<Item = &T> {
        self.queue.iter().take(length).map(|(item, _)| item)
    }

    /// The first `length` have left as one batch.
    pub fn sent(&mut self, length: usize) {
        self.out = length;
    }

    /// The first `length` of the round were written.
    pub fn written(&mut self, length: usize) -> impl Iterator<Item = T> {
        self.out -= length;
        self.suspects = self.suspects.saturating_sub(length);
        self.bytes -= self.queue.iter().take(length).map(|(_, size)| size).sum::<usize>();
        self.window.records = (self.window.records * 8).min(self.limits.records);
        self.window.bytes = grown(self.window.bytes).min(self.ceiling);
        self.queue.drain(..length).map(|(item, _)| item)
    }

    /// The round failed through no fault of its records, and will go again.
    pub fn postponed(&mut self) {
        self.out = 0;
    }

    /// The broker refused the round. Returns the record to blame, once it has failed alone.
    pub fn refused(&mut self, too_large: bool) -> Option<T> {
        let length = std::mem::take(&mut self.out);
        if length > 1 {
            self.suspects = length;
            if too_large {
                // Perhaps no record is at fault, and the topic just takes small batches.
                self.window.bytes = self.queue.iter().take(length).map(|(_, size)| size).sum::<usize>() / 2;
            }
            return None;
        }
        // Bad records often come together, and a small round is cheap to refuse.
        self.suspects = 0;
        self.window.records = 1;
        let (item, size) = self.queue.pop_front()?;
        self.bytes -= size;
        Some(item)
    }

    /// Keeps rounds from growing back to a size that was refused. A transaction needs all of its to pass.
    pub fn hold_size(&mut self) {
        self.ceiling = self.window.bytes;
    }

    pub fn ease_size(&mut self) {
        self.ceiling = grown(self.ceiling).min(self.limits.bytes);
    }

    /// Drops the matching records that are not out.
    pub fn abandon(&mut self, doomed: impl Fn(&T) -> bool) {
        let mut index = 0;
        self.queue.retain(|(item, _)| {
            index += 1;
            index <= self.out || !doomed(item)
        });
        self.bytes = self.queue.iter().map(|(_, size)| size).sum();
        self.suspects = self.suspects.min(self.queue.len());
    }

    /// Gives back the memory of a burst.
    pub fn shrink(&mut self) {
        if self.queue.capacity() > 4 * self.queue.len() + 1024 {
            self.queue.shrink_to(2 * self.queue.len());
        }
    }
}

fn grown(bytes: usize) -> usize {
    bytes + bytes / 16 + 1
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn abandoning_spares_the_round_that_is_out() {
        let mut lane = Lane::new(RoundLimits { records: 10, bytes: 100 });
        (0..4).for_each(|item| lane.push(item, 1));
        lane.sent(1);

        lane.abandon(|&item| item != 2);

        assert_eq!(lane.front(9).copied().collect::<Vec<_>>(), [0, 2]);
        assert_eq!(lane.bytes(), 2);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn exactly_the_bad_records_are_blamed_and_the_rest_are_written_once_in_order(
            records in vec((prop::bool::weighted(0.05), 1..60usize), 0..300),
            topic_limit in 40..2000usize,
            outages in vec(prop::bool::weighted(0.2), 0..50),
        ) {
            let mut lane = Lane::new(RoundLimits { records: 64, bytes: 1000 });
            records.iter().enumerate().for_each(|(id, (_, size))| lane.push(id, *size));
            let (mut written, mut blamed) = (Vec::new(), Vec::new());
            let mut outages = outages.into_iter();

            while !lane.is_empty() {
                let (length, bytes) = lane.next_round();
                let has_bad = lane.front(length).any(|&id| records[id].0);
                lane.sent(length);
                if outages.next() == Some(true) {
                    lane.postponed();
                } else if has_bad || bytes > topic_limit {
                    blamed.extend(lane.refused(bytes > topic_limit));
                } else {
                    written.extend(lane.written(length));
                }
            }

            let (bad, good): (Vec<_>, Vec<_>) = (0..records.len()).partition(|&id| records[id].0 || records[id].1 > topic_limit);
            prop_assert_eq!((written, blamed, lane.bytes()), (good, bad, 0));
        }
    }
}

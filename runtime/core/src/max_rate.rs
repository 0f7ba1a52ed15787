//! Holds the workers of a job to `input.kafka.max_rate` together.
//!
//! Time is handed out in short turns, in the order of asking. So a worker that is alone gets the whole rate, those
//! that compete get equal parts, and a quiet spell earns no burst.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const TURNS_PER_SECOND: u32 = 50;

#[derive(Debug)]
pub struct MaxRate {
    per_second: u32,
    /// When the last turn that was given out ends.
    booked_until: Mutex<Option<Instant>>,
}

impl MaxRate {
    pub fn new(per_second: NonZeroU32) -> Arc<Self> {
        Arc::new(Self { per_second: per_second.get(), booked_until: Mutex::new(None) })
    }

    /// About a second's worth, because nothing more is fetched until that is routed.
    pub(crate) fn fetch_bytes(&self) -> usize {
        const USUAL_RECORD: usize = 128;
        self.per_second as usize * USUAL_RECORD
    }

    fn records_per_turn(&self) -> u32 {
        self.per_second.div_ceil(TURNS_PER_SECOND)
    }

    /// Returns when the turn begins.
    fn book(&self, now: Instant) -> Instant {
        let mut booked_until = self.booked_until.lock();
        let start = booked_until.map_or(now, |until| until.max(now));
        *booked_until = Some(start + Duration::from_secs(self.records_per_turn().into()) / self.per_second);
        start
    }
}

/// What one worker may route.
pub(crate) struct Allowance {
    rate: Arc<MaxRate>,
    records: u32,
    /// When its next turn begins, if it is waiting for one.
    pub waits_until: Option<Instant>,
}

impl Allowance {
    pub fn new(rate: &Arc<MaxRate>) -> Self {
        Self { rate: Arc::clone(rate), records: 0, waits_until: None }
    }

    /// Begins the turn that it waits for, if its time has come.
    pub fn renew(&mut self, now: Instant) {
        if self.waits_until.take_if(|start| now >= *start).is_some() {
            self.records = self.rate.records_per_turn();
        }
    }

    /// How many records may go now. If none may, it waits for a turn.
    pub fn available(&mut self, now: Instant) -> u32 {
        if self.records == 0 {
            self.waits_until.get_or_insert_with(|| self.rate.book(now));
            self.renew(now);
        }
        self.records
    }

    pub fn spend(&mut self, records: u32) {
        self.records -= records;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each worker routes in these milliseconds, if it always has more.
    fn routed<const N: usize>(
        workers: &mut [Allowance; N],
        start: Instant,
        milliseconds: std::ops::Range<u64>,
    ) -> [u32; N] {
        let mut counts = [0; N];
        for now in milliseconds.map(|elapsed| start + Duration::from_millis(elapsed)) {
            for (worker, count) in workers.iter_mut().zip(&mut counts) {
                while let records @ 1.. = worker.available(now) {
                    worker.spend(records);
                    *count += records;
                }
            }
        }
        counts
    }

    fn workers<const N: usize>(per_second: u32) -> [Allowance; N] {
        let rate = MaxRate::new(per_second.try_into().unwrap());
        [(); N].map(|()| Allowance::new(&rate))
    }

    #[test]
    fn one_worker_gets_the_whole_rate_whatever_it_is() {
        for per_second in [1, 7, 75, 5000, 1_000_000] {
            assert_eq!(routed(&mut workers(per_second), crate::some_instant(), 0..9999), [10 * per_second]);
        }
    }

    #[test]
    fn workers_share_it_equally() {
        let counts = routed(&mut workers::<3>(3000), crate::some_instant(), 0..10_000);

        assert_eq!(counts.iter().sum::<u32>(), 30_000);
        assert!(counts.iter().all(|count| (9900..10_100).contains(count)), "{counts:?}");
    }

    #[test]
    fn a_quiet_spell_earns_two_turns_at_most() {
        let (mut workers, start) = (workers::<1>(5000), crate::some_instant());
        routed(&mut workers, start, 0..1000);

        assert_eq!(routed(&mut workers, start, 60_000..60_001), [200]);
    }
}

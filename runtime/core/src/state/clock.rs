//! The time by which a partition's state expires: the highest timestamp that its records have had.
//!
//! That time never goes back, so one wrong timestamp could empty the state, and stop its clock for good. A record that
//! leaps ahead therefore has that time for itself alone, until the next record confirms it.

/// A longer step is a leap, and a timestamp that is further ahead of the router's clock is in the future.
const MINUTE: i64 = 60_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    /// No later record has an earlier time.
    pub time: i64,
    /// The timestamp of the last record if that was a leap, and else 0.
    pub leap: i64,
    /// Since when every timestamp has been in the future, by the router's clock. It is not stored.
    future_since: Option<i64>,
}

impl Clock {
    pub fn stored(time: i64, leap: i64) -> Self {
        Self { time, leap, future_since: None }
    }

    /// Returns the record's time. A timestamp that is missing or in the future counts as `unix_ms`.
    #[inline]
    pub fn advance(&mut self, timestamp: Option<i64>, unix_ms: i64) -> i64 {
        let is_future = timestamp > Some(unix_ms.saturating_add(MINUTE));
        let own = timestamp.filter(|_| !is_future).unwrap_or(unix_ms);
        self.future_since = is_future.then(|| self.future_since.unwrap_or(unix_ms));
        let confirmed = match self.future_since {
            _ if own.saturating_sub(self.time) <= MINUTE => own,
            None => own.min(self.leap),
            // A burst of them must not take a replay to the present. A producer whose clock stays ahead may.
            Some(since) if unix_ms - since >= MINUTE => own,
            Some(_) => 0,
        };
        self.time = self.time.max(confirmed);
        self.leap = if own > self.time && !is_future { own } else { 0 };
        self.time.max(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 60 * MINUTE;
    const NOW: i64 = 1000 * HOUR;

    /// The time of each record, and the clock's after the last.
    fn times<const N: usize>(timestamps: [Option<i64>; N]) -> ([i64; N], i64) {
        let mut clock = Clock::stored(HOUR, 0);
        (timestamps.map(|timestamp| clock.advance(timestamp, NOW)), clock.time)
    }

    #[test]
    fn a_late_record_does_not_turn_the_time_back() {
        assert_eq!(times([HOUR + MINUTE, 5, -7].map(Some)), ([HOUR + MINUTE; 3], HOUR + MINUTE));
    }

    #[test]
    fn one_leap_moves_the_time_of_no_other_record() {
        assert_eq!(times([9 * HOUR, HOUR + 1, 9 * HOUR].map(Some)), ([9 * HOUR, HOUR + 1, 9 * HOUR], HOUR + 1));
    }

    #[test]
    fn the_next_record_confirms_a_leap() {
        assert_eq!(times([9 * HOUR, 20 * HOUR, 5].map(Some)), ([9 * HOUR, 20 * HOUR, 9 * HOUR], 9 * HOUR));
    }

    #[test]
    fn timestamps_in_the_future_confirm_nothing_and_missing_ones_follow_the_present() {
        assert_eq!(times([i64::MAX, NOW + HOUR, HOUR + 1].map(Some)), ([NOW, NOW, HOUR + 1], HOUR + 1));
        assert_eq!(times([None, None]), ([NOW; 2], NOW));
    }

    #[test]
    fn one_wrong_timestamp_does_not_move_a_partition_that_is_only_minutes_behind() {
        for wrong in [None, Some(i64::MAX), Some(NOW)] {
            let mut clock = Clock::stored(NOW - 2 * MINUTE, 0);
            clock.advance(wrong, NOW);
            assert_eq!(clock.advance(Some(NOW - 2 * MINUTE + 1), NOW), NOW - 2 * MINUTE + 1);
        }
    }

    #[test]
    fn a_producer_whose_clock_stays_ahead_moves_the_time_after_a_minute() {
        let mut clock = Clock::default();
        let times = [0, MINUTE - 1, MINUTE, MINUTE + 1].map(|later| {
            clock.advance(Some(i64::MAX), NOW + later);
            clock.time
        });
        assert_eq!(times, [0, 0, NOW + MINUTE, NOW + MINUTE + 1]);
    }
}

//! The time by which a partition's state expires: the highest timestamp that its records have had.
//!
//! That time never goes back, so one wrong timestamp could empty the state, and stop its clock for good. A record that
//! leaps ahead therefore has that time for itself alone, until the next record confirms it.

/// A longer step is a leap. By default Kafka refuses a timestamp that is further ahead.
const LONGEST_STEP: i64 = 3_600_000;
/// How far a producer's clock may be ahead of the router's.
const SKEW: i64 = 60_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    /// No later record has an earlier time.
    pub time: i64,
    /// The timestamp of the last record if that was a leap, and else 0.
    pub leap: i64,
}

impl Clock {
    /// Returns the record's time. A timestamp that is missing or in the future counts as `unix_ms`.
    #[inline]
    pub fn advance(&mut self, timestamp: Option<i64>, unix_ms: i64) -> i64 {
        let is_future = timestamp > Some(unix_ms.saturating_add(SKEW));
        let own = timestamp.filter(|_| !is_future).unwrap_or(unix_ms);
        let is_leap = own.saturating_sub(self.time) > LONGEST_STEP;
        self.time = self.time.max(if is_leap { own.min(self.leap) } else { own });
        // So that no number of them can take a replay to the present.
        self.leap = if own > self.time && !is_future { own } else { 0 };
        self.time.max(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = LONGEST_STEP;
    const NOW: i64 = 1000 * HOUR;

    /// The time of each record, and the clock's after the last.
    fn times<const N: usize>(timestamps: [Option<i64>; N]) -> ([i64; N], i64) {
        let mut clock = Clock { time: HOUR, leap: 0 };
        (timestamps.map(|timestamp| clock.advance(timestamp, NOW)), clock.time)
    }

    #[test]
    fn a_late_record_does_not_turn_the_time_back() {
        assert_eq!(times([2 * HOUR, 5, -7].map(Some)), ([2 * HOUR; 3], 2 * HOUR));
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
}

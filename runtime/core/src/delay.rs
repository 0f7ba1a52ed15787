//! Says when the records of one partition are due, under `input.kafka.delay`.
//!
//! A timestamp that is missing, or in the future when it is read, counts as the time at which the router first knew of
//! the record. The partition is paused while a record waits, so of those behind it the router knows only from the
//! partition's end. Without that, each fetch of such records would wait a whole delay after the last.

use std::collections::VecDeque;
use std::time::Duration;

/// About how many sightings it keeps over the length of the delay.
const SIGHTINGS: i64 = 64;

pub struct Delay {
    milliseconds: i64,
    /// When the partition last gave records, since 1970.
    pub last_read: i64,
    /// Both fields rise.
    sightings: VecDeque<Sighting>,
}

/// Every record before `end` was there at this time.
#[derive(Clone, Copy)]
struct Sighting {
    end: i64,
    unix_ms: i64,
}

impl Delay {
    pub fn new(length: Duration) -> Self {
        Self { milliseconds: length.as_nanos().div_ceil(1_000_000) as i64, last_read: 0, sightings: VecDeque::new() }
    }

    /// The latest time that is due.
    pub fn horizon(&self, unix_ms: i64) -> i64 {
        unix_ms - self.milliseconds
    }

    pub fn see_end(&mut self, end: i64, unix_ms: i64) {
        let (horizon, spacing) = (self.horizon(unix_ms), self.milliseconds / SIGHTINGS);
        match (self.sightings.back(), self.sightings.iter().nth_back(1)) {
            (Some(last), _) if end == last.end => return,
            // The log was cut or replaced, so other records will have those offsets.
            (Some(last), _) if end < last.end => self.forget(),
            (Some(last), Some(before)) if last.unix_ms - before.unix_ms < spacing => _ = self.sightings.pop_back(),
            _ => {}
        }
        self.sightings.push_back(Sighting { end, unix_ms });
        // Of those that are due, the last speaks for all.
        while self.sightings.get(1).is_some_and(|second| second.unix_ms <= horizon) {
            self.sightings.pop_front();
        }
    }

    pub fn forget(&mut self) {
        self.sightings.clear();
    }

    /// For a record that has been read.
    pub fn is_due(&self, offset: i64, timestamp: Option<i64>, unix_ms: i64) -> bool {
        let first_known = || {
            let sighting = self.sightings.get(self.sightings.partition_point(|it| it.end <= offset));
            sighting.map_or(self.last_read, |it| it.unix_ms.min(self.last_read))
        };
        timestamp.filter(|time| *time <= self.last_read).unwrap_or_else(first_known) <= self.horizon(unix_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One of 100 ms, which has seen these ends at these times, and then read its records at 1090.
    fn delay(ends: &[(i64, i64)]) -> Delay {
        let mut delay = Delay { last_read: 1090, ..Delay::new(Duration::from_millis(100)) };
        ends.iter().for_each(|&(end, unix_ms)| delay.see_end(end, unix_ms));
        delay
    }

    fn due_at(delay: &Delay, offset: i64, timestamp: Option<i64>) -> Option<i64> {
        (0..2000).find(|&now| delay.is_due(offset, timestamp, now))
    }

    #[test]
    fn a_record_is_due_at_its_timestamp_plus_the_delay_whatever_was_seen() {
        assert_eq!([950, 1050].map(|time| due_at(&delay(&[(5, 1000)]), 0, Some(time))), [Some(1050), Some(1150)]);
    }

    #[test]
    fn a_timestamp_that_is_missing_or_ahead_counts_as_the_first_sight_of_its_offset() {
        let delay = delay(&[(5, 1000), (9, 1040), (9, 1070)]);
        for timestamp in [None, Some(1091), Some(i64::MAX)] {
            assert_eq!([4, 5, 9].map(|offset| due_at(&delay, offset, timestamp)), [1100, 1140, 1190].map(Some));
        }
    }

    #[test]
    fn what_was_seen_of_a_log_that_was_cut_no_longer_counts() {
        assert_eq!(due_at(&delay(&[(1000, 1000), (3, 1020), (8, 1050)]), 5, None), Some(1150));
    }

    #[test]
    fn a_partition_that_stands_still_remembers_little_and_is_never_early_for_that() {
        let mut delay = Delay { last_read: 100_000, ..Delay::new(Duration::from_millis(6400)) };
        (1..=100_000).for_each(|time| delay.see_end(time, time));

        assert!(delay.sightings.len() <= 66, "{}", delay.sightings.len());
        assert!(delay.is_due(93_500, None, 100_000) && !delay.is_due(93_600, None, 100_000));
    }
}

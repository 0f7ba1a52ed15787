//! Keeps a stream of log lines to a rate.

use std::time::{Duration, Instant};

pub struct Throttle {
    lines: u32,
    period: Duration,
    started: Option<Instant>,
    used: u32,
    dropped: u64,
}

impl Throttle {
    pub fn new(lines: u32, period: Duration) -> Self {
        Self { lines, period, started: None, used: 0, dropped: 0 }
    }

    /// If a line may be logged now, how many were dropped since the last one.
    pub fn admit(&mut self, now: Instant) -> Option<u64> {
        if self.started.is_none_or(|started| now.duration_since(started) >= self.period) {
            self.started = Some(now);
            self.used = 0;
        }
        if self.used == self.lines {
            self.dropped += 1;
            return None;
        }
        self.used += 1;
        Some(self.take_dropped())
    }

    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_over_the_rate_are_dropped_and_counted() {
        let mut throttle = Throttle::new(2, Duration::from_secs(1));
        let now = crate::some_instant();
        assert_eq!([(); 4].map(|()| throttle.admit(now)), [Some(0), Some(0), None, None]);
        assert_eq!(throttle.admit(now + Duration::from_secs(1)), Some(2));
    }
}

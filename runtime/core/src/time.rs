//! The time, as the core is told it. The core reads no clock, so a test can choose every moment.

use std::time::{Duration, Instant};

/// A wait that is longer than this is reported as trouble.
pub const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For deadlines.
    pub instant: Instant,
    /// For the timestamps that users see.
    pub unix_ms: i64,
}

/// The time that modules may take before their worker hears its events again.
pub struct TimeSlice {
    now: Now,
    end: Instant,
}

impl TimeSlice {
    pub fn new(now: Now, length: Duration) -> Self {
        Self { now, end: now.instant + length }
    }

    pub fn now(&self) -> Now {
        self.now
    }

    pub fn instant(&self) -> Instant {
        self.now.instant
    }

    pub fn is_over(&self) -> bool {
        self.now.instant >= self.end
    }

    /// A call into a module is the only thing in the core that takes time.
    pub fn spend(&mut self, took: Duration) {
        self.now.instant += took;
        self.now.unix_ms += took.as_millis() as i64;
    }
}

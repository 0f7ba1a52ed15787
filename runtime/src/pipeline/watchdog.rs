//! Tells the log and `/readyz` when a worker cannot make progress, and when it can again.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::telemetry::{Health, Text};

const REMINDER: Duration = Duration::from_secs(30);

pub struct Watchdog {
    worker: usize,
    /// When the trouble began, and when it was last logged.
    trouble: Option<(Instant, Instant)>,
}

impl Watchdog {
    pub fn new(worker: usize) -> Self {
        Self { worker, trouble: None }
    }

    /// `phase` is a reason not to be ready that needs no warning.
    pub fn observe(&mut self, health: &Health, now: Instant, trouble: Option<String>, phase: Option<&str>) {
        match (&trouble, self.trouble) {
            (Some(_), Some((_, logged))) if now - logged < REMINDER => {}
            (Some(text), earlier) => {
                warn!(worker = self.worker, "{}", Text(text));
                self.trouble = Some((earlier.map_or(now, |(began, _)| began), now));
            }
            (None, Some((began, _))) => {
                info!(worker = self.worker, "no longer waiting, after {:.1?}", now - began);
                self.trouble = None;
            }
            (None, None) => {}
        }
        health.set(self.worker, trouble.or(phase.map(str::to_owned)));
    }
}

//! Tells the log and `/readyz` when a worker cannot make progress, and when it can again.

use std::time::{Duration, Instant};

use router_core::{Text, Worker};
use tracing::{info, warn};

use crate::telemetry::Health;

const INTERVAL: Duration = Duration::from_millis(100);
const REMINDER: Duration = Duration::from_secs(30);

pub struct Watchdog {
    worker: usize,
    next_look: Instant,
    /// When the trouble began, and when it was last logged.
    trouble: Option<(Instant, Instant)>,
}

impl Watchdog {
    pub fn new(worker: usize) -> Self {
        Self { worker, next_look: Instant::now(), trouble: None }
    }

    pub fn observe(&mut self, worker: &Worker, health: &Health, now: Instant) {
        if now < self.next_look {
            return;
        }
        self.next_look = now + INTERVAL;
        let trouble = worker.trouble(now);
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
        // These are reasons not to be ready that need no warning.
        let phases = [
            ("stopping", worker.is_stopping()),
            ("starting", worker.is_starting()),
            ("restoring", worker.restoring() > 0),
        ];
        let phase = phases.into_iter().find_map(|(phase, is_in_it)| is_in_it.then_some(phase));
        health.set(self.worker, trouble.or(phase.map(str::to_owned)));
    }
}

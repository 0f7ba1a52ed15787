//! Tells the log and `/readyz` how far a table or some state has loaded.

use std::time::{Duration, Instant};

use router_core::Text;
use tracing::{info, warn};

use super::Health;

const LOG_INTERVAL: Duration = Duration::from_secs(2);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// The router is not ready for as long as this is kept.
pub struct Loading<'a> {
    health: &'a Health,
    subject: String,
    pub began: Instant,
    next_line: Instant,
}

impl<'a> Loading<'a> {
    /// `subject` is such as "loading the tables".
    pub fn begin(health: &'a Health, subject: String) -> Self {
        health.note(&subject, Some(subject.clone()));
        Self { health, subject, began: Instant::now(), next_line: Instant::now() + LOG_INTERVAL }
    }

    pub fn show(&mut self, (done, total): (i64, i64)) {
        let line =
            format!("{}: {}% of {total} offsets", self.subject, i128::from(done) * 100 / i128::from(total.max(1)));
        if self.is_due(LOG_INTERVAL) {
            info!("{}", Text(&line));
        }
        self.health.note(&self.subject, Some(line));
    }

    pub fn wait_for(&mut self, why: &str) {
        let line = format!("{} has to wait: {why}", self.subject);
        if self.is_due(WARNING_INTERVAL) {
            warn!("{}", Text(&line));
        }
        self.health.note(&self.subject, Some(line));
    }

    fn is_due(&mut self, interval: Duration) -> bool {
        let is_due = Instant::now() >= self.next_line;
        if is_due {
            self.next_line = Instant::now() + interval;
        }
        is_due
    }
}

impl Drop for Loading<'_> {
    fn drop(&mut self) {
        self.health.note(&self.subject, None);
    }
}

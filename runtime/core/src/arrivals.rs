//! When the records of a partition were fetched, for the age of the oldest one that has not settled.

use std::collections::VecDeque;

use crate::Fetched;

/// Fetches that come closer together than this count as one.
const RESOLUTION_MS: i64 = 100;

/// The offset after each fetch, and its Unix time in milliseconds.
#[derive(Default)]
pub struct Arrivals(VecDeque<(i64, i64)>);

impl Arrivals {
    pub fn note(&mut self, fetched: &Fetched, unix_ms: i64) {
        let end = match fetched {
            Fetched::Records(batch) => batch.len().checked_sub(1).map(|last| batch.offset(last).saturating_add(1)),
            Fetched::Encoded(batches) => batches.last().map(|last| last.stored().next_offset()),
            Fetched::Reached(_) => None,
            Fetched::Restarted(_) => return self.0.clear(),
        };
        match (end, self.0.back_mut()) {
            (Some(end), Some(last)) if unix_ms - last.1 < RESOLUTION_MS => last.0 = end,
            (end, _) => self.0.extend(end.map(|end| (end, unix_ms))),
        }
    }

    /// When the first record at or after `settled` was fetched.
    pub fn oldest(&mut self, settled: i64) -> Option<i64> {
        while self.0.pop_front_if(|(end, _)| *end <= settled).is_some() {}
        self.0.front().map(|(_, fetched)| *fetched)
    }
}

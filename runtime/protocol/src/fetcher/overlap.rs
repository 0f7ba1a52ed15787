//! Shares a distant broker's partitions among several fetches, so that the link is not idle while an answer comes.
//!
//! A broker answers a connection's requests in order, and holds back a fetch that finds nothing. So each of those
//! that overlap has a partition that is behind, which gets it answered at once.

use std::time::Duration;

use super::Wanted;

/// Nearer than this, one fetch keeps a worker busy.
pub const DISTANT: Duration = Duration::from_millis(20);
/// Each has half the size of a fetch that goes alone.
const MOST_FETCHES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fetches {
    Alone,
    Overlapping(usize),
}

/// The overlapping fetches that these can make beside those in flight, if any.
pub fn count(wanted: &[Wanted], in_flight: usize) -> Option<Fetches> {
    let behind = wanted.iter().filter(|it| it.is_behind).count();
    let count = behind.min(MOST_FETCHES.saturating_sub(in_flight));
    (count > 0 && in_flight + behind >= 2).then_some(Fetches::Overlapping(count))
}

pub fn deal(mut wanted: Vec<Wanted>, count: usize) -> Vec<Vec<Wanted>> {
    wanted.sort_by_key(|it| !it.is_behind);
    let mut shares: Vec<_> = std::iter::repeat_with(Vec::new).take(count).collect();
    for (one, index) in wanted.into_iter().zip((0..count).cycle()) {
        shares[index].push(one);
    }
    shares
}

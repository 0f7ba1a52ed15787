//! Leaves out of a fetch the partitions that its answer would have no room for.
//!
//! A broker fills an answer in the order of the request, but it looks up every partition that is named.

use super::Wanted;

/// Few records take fewer bytes, even compressed. Where they do, answers are only smaller than they could be.
const SMALL_RECORD: usize = 16;

/// Keeps the first partitions, as far as their backlogs would fill the answer twice.
pub fn trim(wanted: &mut Vec<Wanted>, answer_bytes: usize, partition_bytes: usize) {
    // Only an answer shows that a partition's trouble is over.
    if wanted.iter().any(|it| it.has_trouble) {
        return;
    }
    let mut expected = 0;
    let last = wanted.iter().position(|it| {
        expected += it.backlog.saturating_mul(SMALL_RECORD).min(partition_bytes);
        expected / 2 >= answer_bytes
    });
    wanted.truncate(last.map_or(usize::MAX, |last| last + 1));
}

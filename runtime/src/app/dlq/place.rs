//! How far the replays of one partition of a dead-letter topic have come.
//!
//! One offset cannot say that, since a replay with a filter passes letters over which a later one must not skip. So the
//! offset is that of the last replay, and its metadata has that replay's filter, and the ends and filters of earlier ones.
//! That is stored in users' clusters, and `docs/dead-letters.md` gives its format.

use router_core::Problem;
use router_kafka::Standing;
use serde::{Deserialize, Serialize};

use super::Filter;

const FORMAT: u32 = 1;
/// Brokers take 4,096, and a replay with no filter must always fit.
const MOST_BYTES: usize = 3500;

/// Every letter before `end` that the filter takes has been replayed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Replay {
    end: i64,
    #[serde(flatten)]
    filter: Filter,
}

#[derive(Serialize, Deserialize)]
struct Metadata {
    replay: u32,
    /// Chosen at random, so that a replay can tell whether another has taken its place.
    #[serde(default)]
    id: u32,
    #[serde(default)]
    filter: Filter,
    #[serde(default)]
    earlier: Vec<Replay>,
}

pub struct Place {
    replays: Vec<Replay>,
    /// The partition's first offset.
    first: i64,
}

impl Place {
    /// An offset that another tool has stored stands for a replay with no filter.
    pub fn read(standing: &Standing) -> Result<Self, Problem> {
        let unfiltered = Metadata { replay: FORMAT, id: 0, filter: Filter::default(), earlier: Vec::new() };
        let Metadata { replay, filter, earlier: mut replays, .. } =
            serde_json::from_str(&standing.metadata).unwrap_or(unfiltered);
        if replay != FORMAT {
            return Err(Problem::failed("a newer router has replayed these dead letters").help("use that release"));
        }
        replays.extend(standing.committed.map(|end| Replay { end, filter }));
        replays.retain(|replay| replay.end > standing.first);
        Ok(Self { replays, first: standing.first })
    }

    /// The offset before which this filter finds nothing left.
    pub fn end_for(&self, filter: &Filter) -> i64 {
        self.replays
            .iter()
            .filter(|replay| replay.filter.covers(filter))
            .map(|replay| replay.end)
            .fold(self.first, i64::max)
    }

    /// What a replay with this filter stores beside its offsets, the first of which is `end_for`.
    pub fn metadata_for(&self, filter: &Filter, id: u32) -> Result<String, Problem> {
        let mut earlier = Vec::<Replay>::new();
        let includes = |wider: &Replay, other: &Replay| wider.end >= other.end && wider.filter.covers(&other.filter);
        for replay in &self.replays {
            if !earlier.iter().any(|known| includes(known, replay)) {
                earlier.retain(|known| !includes(replay, known));
                earlier.push(replay.clone());
            }
        }
        let text = serde_json::json!(Metadata { replay: FORMAT, id, filter: filter.clone(), earlier }).to_string();
        if text.len() > MOST_BYTES && *filter != Filter::default() {
            return Err(Problem::failed("there have been too many replays with different filters to keep track of")
                .help("replay once with no filter"));
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn filter() -> impl Strategy<Value = Filter> {
        (option::of("[abc]"), option::of(0..4i64)).prop_map(|(cause, since)| Filter { cause, since })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn whatever_the_filters_and_wherever_replays_stop_each_letter_is_replayed_once(
            letters in vec(("[abc]", 0..4i64), 20),
            replays in vec((filter(), 0..=20i64), 0..12),
        ) {
            let letters: Vec<_> = letters.into_iter().map(|(cause, at)| Filter { cause: Some(cause), since: Some(at) }).collect();
            let (mut standing, mut counts) = (Standing { first: 0, end: 20, committed: None, metadata: String::new() }, [0; 20]);
            for (filter, stop) in replays.into_iter().chain([(Filter::default(), 20)]) {
                let place = Place::read(&standing).unwrap();
                let start = place.end_for(&filter);
                for offset in start..stop {
                    let letter = &letters[offset as usize];
                    counts[offset as usize] += u32::from(filter.covers(letter) && offset >= place.end_for(letter));
                }
                (standing.committed, standing.metadata) = (Some(stop.max(start)), place.metadata_for(&filter, 1).unwrap());
            }
            prop_assert_eq!(counts, [1; 20]);
        }
    }

    #[test]
    fn the_documented_form_is_read() {
        let metadata = r#"{"replay":1,"filter":{"cause":"trap"},"earlier":[{"end":5},{"end":9,"since":7}]}"#.to_owned();
        let place = Place::read(&Standing { first: 2, end: 20, committed: Some(12), metadata }).unwrap();
        let end = |cause: &str, since| place.end_for(&Filter { cause: Some(cause.to_owned()), since: Some(since) });
        assert_eq!([end("trap", 0), end("error", 7), end("error", 6)], [12, 9, 5]);
    }
}

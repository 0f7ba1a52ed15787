//! Counts the ways in which two modules treat records differently, and keeps a few samples of each.

use std::borrow::Cow;
use std::collections::BTreeMap;

use router_core::{Batch, Failure, OnError, Partitioner, Placement, Routed, Routing, Text, Topic, View};

use super::aspects::{ASPECTS, shown};

/// What a module made of one record.
pub struct Fate<'a> {
    copies: Vec<(Option<Cow<'a, Topic>>, View<'a>)>,
    failure: Option<&'a Failure>,
    policy: Option<OnError>,
    partitioner: Partitioner,
}

impl<'a> Fate<'a> {
    pub fn of(batch: &'a Batch, routed: &'a Routed, record: u32, routing: &'a Routing) -> Self {
        let drafts = &routed.drafts[routed.drafts.partition_point(|draft| draft.record < record)..];
        let drafts = drafts.iter().take_while(|draft| draft.record == record);
        let failures = &routed.failures[routed.failures.partition_point(|failed| failed.record < record)..];
        let failed = failures.iter().take_while(|failed| failed.record == record).min_by_key(|failed| failed.policy);
        let own_topic = || routing.topic_for(&batch.origin().topic);
        Self {
            copies: drafts
                .map(|draft| (draft.topic().map(Cow::Borrowed).or_else(own_topic), draft.view(batch)))
                .collect(),
            failure: failed.map(|failed| &failed.failure),
            policy: failed.map(|failed| failed.policy),
            partitioner: routing.partitioner,
        }
    }

    fn kind(&self) -> String {
        match (self.copies.len(), self.failure) {
            (0, None) => "discarded".to_owned(),
            (0, Some(failure)) => format!("failed ({})", failure.cause.name()),
            (1, None) => "written".to_owned(),
            (count, None) => format!("{count} copies"),
            (_, Some(failure)) => format!("partly failed ({})", failure.cause.name()),
        }
    }

    fn summary(&self) -> String {
        let topics = self
            .copies
            .iter()
            .take(8)
            .map(|(topic, _)| topic.as_ref().map_or("the output".to_owned(), |topic| format!("`{topic}`")));
        let to = (!self.copies.is_empty()).then(|| format!(" to {}", topics.collect::<Vec<_>>().join(", ")));
        let why = self.failure.map(|failure| format!(": {}", Text(&failure.error)));
        format!("{}{}{}", self.kind(), to.unwrap_or_default(), why.unwrap_or_default())
    }

    /// The first difference, as its kind and each side of it. The wording of an error is none.
    fn against(&self, new: &Self) -> Option<(String, String, String)> {
        let pairs = || self.copies.iter().zip(&new.copies);
        let (was, is) = (self.kind(), new.kind());
        if was != is || self.copies.len() != new.copies.len() {
            return Some((format!("{was}, now {is}"), self.summary(), new.summary()));
        }
        if let (Some(old), Some(new)) = (self.policy, new.policy)
            && old != new
        {
            return Some(("another `on_error`".to_owned(), format!("{old:?}"), format!("{new:?}")));
        }
        if pairs().any(|((old, _), (new, _))| old != new) {
            return Some(("another topic".to_owned(), self.summary(), new.summary()));
        }
        let is_left_to_partitioner =
            |(_, view): &(_, View<'_>)| !matches!(view.placement(), Some(Placement::Number(_) | Placement::Any));
        if self.partitioner != new.partitioner && self.copies.iter().any(is_left_to_partitioner) {
            let shown = |fate: &Self| format!("{:?}", fate.partitioner);
            return Some(("another partitioner".to_owned(), shown(self), shown(new)));
        }
        ASPECTS.iter().find_map(|(name, is_same, show)| {
            let ((_, old), (_, new)) = pairs().find(|((_, old), (_, new))| !is_same(old, new))?;
            Some((format!("different {name}"), show(old), show(new)))
        })
    }
}

/// The records of one kind: how many, and the first few as they are shown.
#[derive(Default)]
struct Tally {
    count: u64,
    samples: Vec<String>,
}

impl Tally {
    fn add(&mut self, most_samples: usize, batch: &Batch, record: u32, (old, new): (&str, &str)) {
        self.count += 1;
        if self.samples.len() < most_samples {
            let (place, value) = (batch.describe(record), shown(batch.record(record).value()));
            self.samples.push(format!("  {place}: {value}\n    old: {old}\n    new: {new}\n"));
        }
    }
}

pub struct Disagreements {
    compared: u64,
    kinds: BTreeMap<String, Tally>,
    failed_on_both_sides: Tally,
    samples: usize,
}

impl Disagreements {
    pub fn new(samples: usize) -> Self {
        Self { compared: 0, kinds: BTreeMap::new(), failed_on_both_sides: Tally::default(), samples }
    }

    pub fn add(&mut self, batch: &Batch, record: u32, old: &Fate<'_>, new: &Fate<'_>) {
        self.compared += 1;
        if old.failure.is_some() && new.failure.is_some() {
            self.failed_on_both_sides.add(self.samples, batch, record, (&old.summary(), &new.summary()));
        }
        if let Some((kind, old, new)) = old.against(new) {
            self.kinds.entry(kind).or_default().add(self.samples, batch, record, (&old, &new));
        }
    }

    pub fn compared(&self) -> u64 {
        self.compared
    }

    pub fn failed_on_both_sides(&self) -> u64 {
        self.failed_on_both_sides.count
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    pub fn report(&self) -> String {
        let mut kinds: Vec<_> = self.kinds.iter().map(|(kind, tally)| (kind.as_str(), tally)).collect();
        kinds.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.count));
        let differing: u64 = kinds.iter().map(|(_, tally)| tally.count).sum();
        if self.failed_on_both_sides.count > 0 {
            kinds.push(("failed on both sides", &self.failed_on_both_sides));
        }
        let sections =
            kinds.iter().map(|(kind, Tally { count, samples })| format!("{kind}: {count}\n{}\n", samples.concat()));
        format!("{}{differing} of {} records differ\n", sections.collect::<String>(), self.compared)
    }
}

//! Says what a verdict has changed in a copy: field by field where both sides are JSON objects.

use std::collections::{BTreeMap, BTreeSet};

use router_core::{Batch, Draft, Topic};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::app::aspects::{ASPECTS, shown};

const DEEPEST: usize = 8;
/// Beyond this many, the whole value says more.
const MOST_FIELDS: usize = 20;

#[derive(Serialize)]
pub struct Change {
    pub part: String,
    pub before: String,
    pub after: String,
}

pub fn changes(batch: &Batch, before: &Draft, after: &Draft, default_topic: Option<&Topic>) -> Vec<Change> {
    let [old, new] = [before, after].map(|draft| draft.view(batch));
    let [from, to] =
        [old, new].map(|view| view.topic().or(default_topic).map_or("(none)".to_owned(), Topic::to_string));
    let mut changes =
        Vec::from_iter((from != to).then(|| Change { part: "topic".to_owned(), before: from, after: to }));
    for (part, _, show) in ASPECTS.iter().filter(|(_, is_same, _)| !is_same(&old, &new)) {
        let mut fields = Vec::new();
        if let ("value", Some(old), Some(new)) = (*part, old.value(), new.value()) {
            compare_fields("value", old, new, DEEPEST, &mut fields);
        }
        match fields.len() {
            1..=MOST_FIELDS => changes.append(&mut fields),
            _ => changes.push(Change { part: (*part).to_owned(), before: show(&old), after: show(&new) }),
        }
    }
    changes
}

/// Returns false unless both are objects.
fn compare_fields(path: &str, old: &[u8], new: &[u8], depth: usize, changes: &mut Vec<Change>) -> bool {
    let [Ok(old), Ok(new)] = [old, new].map(serde_json::from_slice::<BTreeMap<String, &RawValue>>) else {
        return false;
    };
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (part, sides) = (format!("{path}.{name}"), [&old, &new].map(|side| Some(side.get(name)?.get().as_bytes())));
        match sides {
            [old, new] if old == new => {}
            [Some(old), Some(new)] if depth > 0 && compare_fields(&part, old, new, depth - 1, changes) => {}
            _ => {
                let [before, after] = sides.map(|side| side.map_or("(absent)".to_owned(), |json| shown(Some(json))));
                changes.push(Change { part, before, after });
            }
        }
    }
    true
}

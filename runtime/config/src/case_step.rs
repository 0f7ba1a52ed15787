//! One item of a test case's `input`: a record, or something that happens between two records.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use router_core::Problem;
use serde::Deserialize;

use super::CaseRecord;
use super::deserialize::from_node_at;
use super::node::{Node, Value};

#[derive(Clone)]
pub enum Step {
    Record(CaseRecord),
    /// A record for the table of this name.
    Update(String, CaseRecord),
    /// The clock moves on.
    Advance(Duration),
    /// The router stops, and starts again with what it has committed.
    Restart,
}

#[derive(Deserialize)]
struct AdvanceSection {
    advance: Leap,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Leap(Duration);

impl TryFrom<String> for Leap {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let length = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        match length.map(Duration::try_from) {
            Ok(Ok(length)) if length <= Duration::from_hours(24 * 36_500) => Ok(Self(length)),
            _ => Err(format!("`{text}` is not a duration of up to 100 years; write it like `90s` or `7d`")),
        }
    }
}

#[derive(Deserialize)]
struct RestartSection {
    restart: bool,
}

impl Step {
    /// `path` names it in an error.
    pub(super) fn read(node: &Node, path: &str) -> Result<Self, Problem> {
        let is_alone = matches!(&node.value, Value::Map(entries) if entries.len() == 1);
        let is_event = node.get(&["advance"]).or(node.get(&["restart"])).is_some();
        if node.text().is_some() || (is_event && !is_alone) {
            let problem = Problem::invalid(format!("`{path}` is neither a record nor one other step"));
            return Err(problem
                .at(node.place.clone())
                .help("give a record, `advance: 1h` or `restart: true`, each as an item of its own"));
        }
        if node.get(&["advance"]).is_some() {
            return Ok(Self::Advance(from_node_at::<AdvanceSection>(node, path)?.advance.0));
        }
        if node.get(&["restart"]).is_some() {
            let pointless =
                || Problem::invalid("`restart: false` does nothing").at(node.place.clone()).help("remove it");
            return from_node_at::<RestartSection>(node, path)?.restart.then_some(Self::Restart).ok_or_else(pointless);
        }
        let Some(table) = node.get(&["table"]) else { return Ok(Self::Record(read_record(node, path)?)) };
        let (table, mut record) = (from_node_at(table, &format!("{path}.table"))?, node.clone());
        record.remove(&["table"]);
        Ok(Self::Update(table, read_entry(&record, path)?))
    }
}

fn read_record(node: &Node, path: &str) -> Result<CaseRecord, Problem> {
    let record: CaseRecord = from_node_at(node, path)?;
    let problem = match record {
        CaseRecord { value: None, .. } => {
            Problem::invalid("this record has no `value`").help("write `value: null` for a tombstone")
        }
        CaseRecord { cause: None, error: None, .. } => return Ok(record),
        _ => Problem::invalid("only a dead letter has a `cause` or an `error`")
            .help("list it under `expect.dead_letters`"),
    };
    Err(problem.at(node.place.clone()))
}

/// A record of a table.
pub(super) fn read_entry(node: &Node, path: &str) -> Result<CaseRecord, Problem> {
    let record = read_record(node, path)?;
    let keyless = || Problem::invalid("this record of a table has no `key`").at(node.place.clone()).help("give it one");
    record.key.as_ref().and_then(|key| key.bytes()).ok_or_else(keyless)?;
    Ok(record)
}

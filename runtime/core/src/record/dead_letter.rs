//! Turns a source record into its dead letter.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Batch, Changes, Edit, Failure, Record};

const PREFIX: &str = "router.";
const SOURCE: &str = "router.source.";
const ORIGIN: &str = "router.origin.";
const OMITTED: &str = "router.omitted";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OmitValue {
    #[default]
    Never,
    Oversize,
    Always,
}

/// Every header is always present, and empty where it does not apply. A dead letter that fails again also
/// keeps where it was first read, and that its value was omitted.
pub fn dead_letter(batch: &Batch, index: u32, failure: &Failure, now_ms: i64) -> Changes {
    let record = batch.record(index);
    let source = batch.position(index);
    let (module, hook) = failure.module.as_ref().map_or(("", ""), |(module, hook)| (module, hook.name()));
    let facts = [
        ("cause", failure.cause.name().to_owned()),
        ("error", failure.error.clone()),
        ("module", module.to_owned()),
        ("hook", hook.to_owned()),
        ("destination", failure.destination.clone().map(String::from).unwrap_or_default()),
        ("source.topic", source.topic.into()),
        ("source.partition", source.partition.to_string()),
        ("source.offset", source.offset.to_string()),
        ("source.timestamp", record.timestamp.map(|timestamp| timestamp.to_string()).unwrap_or_default()),
    ];

    let earlier: Vec<_> = record.headers().filter(|header| header.name.starts_with(PREFIX.as_bytes())).collect();
    let has_origin = earlier.iter().any(|header| header.name.starts_with(ORIGIN.as_bytes()));
    let (mut removed, mut kept) = (Vec::new(), Vec::new());
    for header in earlier {
        let name = String::from_utf8_lossy(header.name).into_owned();
        let new_name = match name.strip_prefix(if has_origin { ORIGIN } else { SOURCE }) {
            Some(part) => Some(format!("{ORIGIN}{part}")),
            None => (name == OMITTED && is_omitted(&record)).then(|| name.clone()),
        };
        kept.extend(new_name.map(|name| Edit::AddHeader(name.into(), header.value.map(Bytes::copy_from_slice))));
        removed.push(Edit::RemoveHeader(name.into()));
    }
    let added = facts.map(|(name, text)| Edit::AddHeader(format!("{PREFIX}{name}").into(), Some(text.into())));
    removed.into_iter().chain(added).chain(kept).chain([Edit::Timestamp(now_ms)]).collect()
}

/// Whether it is a dead letter whose value an earlier failure has emptied.
pub fn is_omitted(record: &Record<'_>) -> bool {
    record.value() == Some(&[]) && record.headers().any(|header| header.name == OMITTED.as_bytes())
}

impl Changes {
    /// Empties a dead letter's value. Null would delete its key from a compacted topic.
    pub fn omit_value(&mut self, length: usize) {
        self.apply(Edit::Value(Some(Bytes::new())));
        self.apply(Edit::AddHeader(OMITTED.to_owned().into(), Some(length.to_string().into())));
    }
}

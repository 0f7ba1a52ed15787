//! Turns a source record into its dead letter.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Batch, Changes, Edit, Failure};

const PREFIX: &str = "router.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OmitValue {
    #[default]
    Never,
    Oversize,
    Always,
}

/// Every header is always present, and empty where it does not apply.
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

    let earlier = record
        .headers()
        .filter(|header| header.name.starts_with(PREFIX.as_bytes()))
        .map(|header| Edit::RemoveHeader(String::from_utf8_lossy(header.name).into_owned().into()));
    let added = facts.map(|(name, text)| Edit::AddHeader(format!("{PREFIX}{name}").into(), Some(text.into())));
    earlier.chain(added).chain([Edit::Timestamp(now_ms)]).collect()
}

impl Changes {
    /// Empties a dead letter's value. Null would delete its key from a compacted topic.
    pub fn omit_value(&mut self, length: usize) {
        self.apply(Edit::Value(Some(Bytes::new())));
        self.apply(Edit::AddHeader(format!("{PREFIX}omitted").into(), Some(length.to_string().into())));
    }
}

//! Turns a source record into its dead letter, and a dead letter back into its record.

use std::borrow::Cow;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Batch, Changes, Edit, Failure, Header, Position, Record, Topic, WrittenCopies};

const PREFIX: &str = "router.";
const SOURCE: &str = "router.source.";
const ORIGIN: &str = "router.origin.";
const OMITTED: &str = "router.omitted";
const WRITTEN: &str = "router.written";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OmitValue {
    #[default]
    Never,
    Oversize,
    Always,
}

/// A fact that does not apply is empty. A dead letter that fails again also keeps where it was first read, and that
/// its value was omitted.
pub fn dead_letter(batch: &Batch, index: u32, failure: &Failure, group: Option<&str>, now_ms: i64) -> Changes {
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
    let facts = facts.into_iter().chain(group.map(|group| ("group", group.to_owned())));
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

    /// Tells a replay of this dead letter which copies to leave out.
    pub fn note_written(&mut self, written: &WrittenCopies) {
        self.apply(Edit::AddHeader(WRITTEN.into(), Some(written.encode().into())));
    }
}

/// A dead letter as it is read back.
pub struct StoredLetter<'a> {
    pub record: Record<'a>,
    pub source: Position,
}

/// What a batch that is being replayed knows of one record beside its content.
#[derive(Clone)]
pub struct Replayed {
    /// That of its dead letter.
    pub offset: i64,
    pub written: WrittenCopies,
    /// Where the copy that failed was headed, unless it failed in a module, before that was settled.
    pub destination: Option<Topic>,
}

fn fact<'a>(record: &Record<'a>, name: &str) -> Option<Cow<'a, str>> {
    let named = record.headers().filter(|header| header.name.strip_prefix(PREFIX.as_bytes()) == Some(name.as_bytes()));
    named.last()?.value.filter(|value| !value.is_empty()).map(String::from_utf8_lossy)
}

impl<'a> StoredLetter<'a> {
    /// `None` if it is no router's dead letter.
    pub fn read(record: Record<'a>) -> Option<Self> {
        let source = Position {
            topic: fact(&record, "source.topic")?.parse().ok()?,
            partition: fact(&record, "source.partition")?.parse().ok().filter(|&partition| partition >= 0)?,
            offset: fact(&record, "source.offset")?.parse().ok().filter(|&offset| offset >= 0)?,
        };
        fact(&record, "cause").map(|_| Self { record, source })
    }

    /// The header `router.NAME`, unless it is absent or empty.
    pub fn fact(&self, name: &str) -> Option<Cow<'a, str>> {
        fact(&self.record, name)
    }

    /// Whether a record that was read at its source is the one whose value it omits.
    pub fn stands_for(&self, found: &Record<'_>) -> bool {
        let length = found.value().map(|value| value.len().to_string());
        found.key() == self.record.key() && length.as_deref() == self.fact("omitted").as_deref()
    }

    /// Adds the record that it was, with this value, to a batch of its source partition.
    pub fn replay_into(&self, batch: &mut Batch, value: Option<&[u8]>) {
        let timestamp = self.fact("source.timestamp").and_then(|text| text.parse().ok());
        let headers = self.record.headers().filter(|Header { name, .. }| !name.starts_with(PREFIX.as_bytes()));
        batch.push(self.source.offset, timestamp, self.record.key(), value, headers);
        batch.replayed.push(Replayed {
            offset: self.record.offset,
            written: WrittenCopies::parse(&self.fact("written").unwrap_or_default()),
            destination: self
                .fact("destination")
                .filter(|_| self.fact("module").is_none())
                .and_then(|name| Topic::destination(&name).ok()),
        });
    }
}

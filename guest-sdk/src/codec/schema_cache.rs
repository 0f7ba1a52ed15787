//! Keeps parsed schemas, and the errors of those that do not parse. The router caches their text.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Schema;
use super::frame::SchemaId;
use super::schema::size_of_texts;
use crate::{Result, host, schemas};

const MOST_SCHEMAS: usize = 500;
const MOST_BYTES: usize = 8 << 20;
const MOST_NAMES: usize = 20_000;

thread_local! {
    /// The topic of the records in hand. An id is unique only within the context of a topic's subjects.
    static TOPIC: RefCell<Arc<str>> = RefCell::new("".into());
}

pub(crate) fn enter_topic(topic: &str) {
    TOPIC.with_borrow_mut(|current| {
        if **current != *topic {
            *current = topic.into();
        }
    });
}

/// The error for a schema that the registry does not give, or that cannot be used. The record may well be sound.
#[derive(Clone, Debug)]
pub struct NoSchema(Arc<str>);

impl NoSchema {
    fn because(error: impl fmt::Display) -> Self {
        Self(format!("{error:#}").into())
    }
}

impl fmt::Display for NoSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoSchema {}

type Parsed = Result<Arc<Schema>, NoSchema>;

#[derive(Default)]
pub(super) struct SchemaCache(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// Most records have the schema of the one before, and then nothing is hashed.
    last: Option<(Arc<str>, SchemaId, Arc<Schema>)>,
    /// By id, which schemas of several contexts can share.
    parsed: HashMap<i32, Vec<Arc<Schema>>>,
    parsed_count: usize,
    parsed_bytes: usize,
    by_topic: HashMap<(Arc<str>, SchemaId), Parsed>,
    /// With when it was asked for.
    latest: HashMap<String, (i64, Parsed)>,
}

impl SchemaCache {
    #[inline]
    pub(super) fn by_id(&self, id: SchemaId) -> Result<Arc<Schema>> {
        let mut known = self.known();
        match &known.last {
            Some((topic, last, schema)) if *last == id && TOPIC.with_borrow(|it| Arc::ptr_eq(it, topic)) => {
                Ok(Arc::clone(schema))
            }
            _ => known.by_id(id, || fetch(id)),
        }
    }

    pub(super) fn latest(&self, subject: &str) -> Result<Arc<Schema>> {
        const FRESH_MILLISECONDS: i64 = 1000;
        let (now, mut known) = (host::now(), self.known());
        let parsed = match known.latest.get(subject) {
            Some((asked, parsed)) if (now - asked).abs() < FRESH_MILLISECONDS => parsed.clone(),
            _ => {
                let parsed = known.parse(schemas::latest(subject)?);
                known.latest.insert(subject.to_owned(), (now, parsed.clone()));
                parsed
            }
        };
        Ok(parsed?)
    }

    #[inline(always)]
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn fetch(id: SchemaId) -> Result<schemas::Schema> {
    match id {
        SchemaId::Number(id) => schemas::by_id(id),
        SchemaId::Guid(guid) => {
            let hex = format!("{guid:032x}");
            schemas::by_guid(&[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
        }
    }
}

impl Known {
    #[inline(never)]
    fn by_id(&mut self, id: SchemaId, fetch: impl FnOnce() -> Result<schemas::Schema>) -> Result<Arc<Schema>> {
        let key = (TOPIC.with_borrow(Arc::clone), id);
        let parsed = match self.by_topic.get(&key) {
            Some(parsed) => parsed.clone(),
            None => {
                let parsed = self.parse(fetch().map_err(NoSchema::because)?);
                self.by_topic.insert(key.clone(), parsed.clone());
                parsed
            }
        };
        let schema = parsed?;
        self.last = Some((key.0, id, Arc::clone(&schema)));
        Ok(schema)
    }

    fn parse(&mut self, source: schemas::Schema) -> Parsed {
        let names = self.by_topic.len() + self.latest.len();
        if self.parsed_count >= MOST_SCHEMAS || self.parsed_bytes >= MOST_BYTES || names >= MOST_NAMES {
            *self = Self::default();
        }
        let namesakes = self.parsed.entry(source.id).or_default();
        if let Some(same) = namesakes.iter().find(|known| *known.source() == source) {
            return Ok(Arc::clone(same));
        }
        let size = size_of_texts(&source);
        let schema = Arc::new(Schema::parse(source).map_err(NoSchema::because)?);
        self.parsed_count += 1;
        self.parsed_bytes += size;
        Ok(Arc::clone(namesakes.push_mut(schema)))
    }
}

#[cfg(test)]
impl super::Codec {
    /// As if the registry had given it this schema for the current topic.
    pub(super) fn knowing(self, source: schemas::Schema) -> Self {
        self.schemas.known().by_id(SchemaId::Number(source.id), || Ok(source)).unwrap();
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{Codec, Format};

    #[test]
    fn the_same_id_is_another_schema_in_another_topic() {
        let source =
            |text: &str| schemas::Schema { id: 7, format: "JSON".into(), text: text.into(), references: vec![] };
        enter_topic("orders");
        let codec = Codec::new(Format::Registry).knowing(source("true"));
        enter_topic("ledger");
        let codec = codec.knowing(source("{}"));
        let text = || codec.schemas.by_id(SchemaId::Number(7)).unwrap().source().text.clone();

        assert_eq!(text(), "{}");
        enter_topic("orders");
        assert_eq!(text(), "true");
    }
}

//! Avro in the schema registry's framing: a zero byte, the schema's id, and the datum.
//!
//! A union reads and writes as its plain value, an enum as text, a decimal as a number with its exact
//! digits, and dates and times as the numbers that they are stored as.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;

use super::avro_read::Reader;
use super::avro_schema::Types;
pub use super::avro_schema::without_comments;
use super::avro_write::Writer;
use super::{Data, frame};
use crate::{Context, Result, ensure, host, schemas};

pub struct Schema {
    source: schemas::Schema,
    types: Types,
}

/// How a value was written.
#[derive(Clone)]
pub struct Written {
    pub schema: Arc<Schema>,
    /// The value with the names of its types, where the codec gave it without them.
    pub(super) original: Option<Arc<Data<'static>>>,
}

/// How text is written into a schema's `bytes` or `fixed`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TextToBytes {
    #[default]
    Utf8,
    /// It undoes what JSON does to bytes.
    Base64,
}

impl Schema {
    pub fn parse(source: schemas::Schema) -> Result<Self> {
        let id = source.id;
        ensure!(source.format == "AVRO", "the schema with the id {id} is {}, and not Avro", source.format);
        let texts = source.references.iter().map(|(_, text)| text).chain([&source.text]).map(String::as_str);
        let types = Types::parse(texts).with_context(|| format!("the schema with the id {id} is not valid Avro"))?;
        Ok(Self { source, types })
    }

    /// As the registry holds it.
    pub fn source(&self) -> &schemas::Schema {
        &self.source
    }

    /// A field that is left out gets its default, or null. With `like`, unions keep the branches that they had.
    pub fn encode(&self, data: &Data<'_>, like: Option<&Written>) -> Result<Vec<u8>> {
        self.encode_noting_gaps(data, like, TextToBytes::Utf8).map(|(bytes, _)| bytes)
    }

    /// Also returns whether a field was left out.
    pub(super) fn encode_noting_gaps(
        &self,
        data: &Data<'_>,
        like: Option<&Written>,
        text_to_bytes: TextToBytes,
    ) -> Result<(Vec<u8>, bool)> {
        let typed = like.and_then(|like| like.original.as_ref()).map(|original| {
            let mut typed = data.clone();
            typed.restore_types_of(original);
            typed
        });
        let mut writer = Writer::new(&self.types, text_to_bytes, frame::start(self.source.id));
        let written = writer.write_all(typed.as_ref().unwrap_or(data));
        written.with_context(|| format!("it does not fit the Avro schema with the id {}", self.source.id))?;
        Ok((writer.bytes, writer.has_filled_in))
    }
}

thread_local! {
    /// The topic of the records in hand. An id is unique only within the context of a topic's subjects.
    static TOPIC: RefCell<Arc<str>> = RefCell::new("".into());
}

pub(crate) fn enter_topic(topic: &str) {
    TOPIC.set(topic.into());
}

/// Parsed schemas. The router caches their text.
#[derive(Default)]
pub(super) struct Schemas(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// By id, which schemas of several contexts can share.
    parsed: HashMap<i32, Vec<Arc<Schema>>>,
    parsed_count: usize,
    by_topic: HashMap<(Arc<str>, i32), Arc<Schema>>,
    /// With when it was asked for.
    latest: HashMap<String, (i64, Arc<Schema>)>,
}

const MOST_SCHEMAS: usize = 500;
const MOST_NAMES: usize = 20_000;

impl Schemas {
    pub(super) fn decode<'a>(&self, bytes: &'a [u8]) -> Result<(Data<'a>, Arc<Schema>)> {
        let (id, body) = frame::split(bytes)
            .context("the value is not Avro from a schema registry: it does not start with a zero byte and an id")?;
        let schema = self.by_id(id, || schemas::by_id(id))?;
        let data = Reader::read_all(&schema.types, body)
            .with_context(|| format!("the value is not Avro of the schema with the id {id}"))?;
        Ok((data, schema))
    }

    pub(super) fn latest(&self, subject: &str) -> Result<Arc<Schema>> {
        const FRESH_MILLISECONDS: i64 = 1000;
        let (now, mut known) = (host::now(), self.known());
        if let Some((_, schema)) =
            known.latest.get(subject).filter(|(asked, _)| (now - asked).abs() < FRESH_MILLISECONDS)
        {
            return Ok(Arc::clone(schema));
        }
        let schema = known.parse(schemas::latest(subject)?)?;
        known.latest.insert(subject.to_owned(), (now, Arc::clone(&schema)));
        Ok(schema)
    }

    fn by_id(&self, id: i32, fetch: impl FnOnce() -> Result<schemas::Schema>) -> Result<Arc<Schema>> {
        let (key, mut known) = ((TOPIC.with_borrow(Arc::clone), id), self.known());
        if let Some(schema) = known.by_topic.get(&key) {
            return Ok(Arc::clone(schema));
        }
        let schema = known.parse(fetch()?)?;
        known.by_topic.insert(key, Arc::clone(&schema));
        Ok(schema)
    }

    fn known(&self) -> std::sync::MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn parse(&mut self, source: schemas::Schema) -> Result<Arc<Schema>> {
        if self.parsed_count >= MOST_SCHEMAS || self.by_topic.len() + self.latest.len() >= MOST_NAMES {
            *self = Self::default();
        }
        let namesakes = self.parsed.entry(source.id).or_default();
        if let Some(same) = namesakes.iter().find(|known| known.source == source) {
            return Ok(Arc::clone(same));
        }
        self.parsed_count += 1;
        Ok(Arc::clone(namesakes.push_mut(Arc::new(Schema::parse(source)?))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::bail;
    use crate::codec::{Codec, Format, json};

    const ORDER: &str = r#"{"type":"record","name":"Order","namespace":"shop","fields":[
        {"name":"id","type":"long"},
        {"name":"note","type":["null","string"],"default":null},
        {"name":"tier","type":["string","null"],"default":"basic"},
        {"name":"amount","type":["int","long"],"default":0},
        {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":30,"scale":2},"default":"\u00ff"},
        {"name":"side","type":{"type":"enum","name":"Side","symbols":["BUY","SELL"]},"default":"BUY"},
        {"name":"sides","type":{"type":"array","items":"Side"},"default":[]},
        {"name":"tags","type":{"type":"map","values":"float"},"default":{}},
        {"name":"next","type":["null","Order"],"default":null}]}"#;

    const LEDGER: &str = r#"{"type":"array","items":[
        {"type":"record","name":"Debit","fields":[{"name":"amount","type":"int"}]},
        {"type":"record","name":"Credit","fields":[{"name":"amount","type":"int"}]}]}"#;

    fn source(text: &str) -> schemas::Schema {
        schemas::Schema { id: 7, format: "AVRO".into(), text: text.into(), references: Vec::new() }
    }

    fn schemas() -> Schemas {
        let all = Schemas::default();
        all.by_id(7, || Ok(source(ORDER))).unwrap();
        all
    }

    fn through(json: &str) -> Result<String> {
        let all = schemas();
        let bytes = all.by_id(7, || bail!("known"))?.encode(&json::decode(json.as_bytes(), None)?, None)?;
        Ok(String::from_utf8(all.decode(&bytes)?.0.to_json())?)
    }

    #[test]
    fn unions_are_plain_and_an_explicit_null_is_not_the_default() {
        let json = r#"{"id":9007199254740993,"note":"a","tier":null,"amount":5000000000,"price":-12345678901234567890.10,"side":"SELL","sides":["BUY"],"tags":{"z":0.1,"a":2.0},"next":null}"#;
        assert_eq!(through(json).unwrap(), json);
        assert_eq!(
            through(r#"{"id":1}"#).unwrap(),
            r#"{"id":1,"note":null,"tier":"basic","amount":0,"price":-0.01,"side":"BUY","sides":[],"tags":{},"next":null}"#
        );
    }

    #[test]
    fn what_does_not_fit_is_refused_by_name_and_never_dropped_or_rounded() {
        let why = |json| format!("{:#}", through(json).unwrap_err());
        assert!(why("{}").ends_with("`id` is missing, and has no default"));
        assert!(why(r#"{"id":1,"extra":2}"#).ends_with("it has a field that `shop.Order` does not: `extra`"));
        assert!(why(r#"{"id":1.5}"#).contains("in `id`"));
        assert!(why(r#"{"id":1,"price":0.001}"#).contains("in `price`"));
        assert!(
            why(r#"{"id":1,"next":{"id":"secret"}}"#).ends_with("in `next`: in `id`: text is not of the type `long`")
        );
    }

    #[test]
    fn a_codec_that_gives_plain_data_keeps_branches_too_or_says_that_it_cannot() {
        let codec = Codec::new(Format::Avro);
        codec.schemas.by_id(7, || Ok(source(LEDGER))).unwrap();
        let edited = |debit: u8, edit: fn(&mut Vec<Data<'_>>)| {
            let bytes = [0, 0, 0, 0, 7, 4, 0, debit * 2, 2, 4, 0];
            let mut value = codec.decode(&bytes)?;
            let Data::List(entries) = &mut value.data else { bail!("it is no plain list") };
            ensure!(matches!(entries[1], Data::Map(_)));
            edit(entries);
            Ok(codec.encode_for(&value.data, value.avro.as_ref(), None)?.split_off(5))
        };

        assert_eq!(edited(1, |entries| drop(entries.remove(0))).unwrap(), [2, 2, 4, 0]);
        assert_eq!(edited(1, |entries| entries.reverse()).unwrap(), [4, 2, 4, 0, 2, 0]);
        assert_eq!(edited(1, |entries| entries[0] = entries[1].clone()).unwrap(), [4, 0, 4, 2, 4, 0]);
        let twins = edited(2, |entries| drop(entries.remove(0))).unwrap_err();
        assert!(twins.to_string().contains("it fits both `Debit` and `Credit`"), "{twins}");
    }

    #[test]
    fn a_misfit_deep_in_recursive_unions_is_found_without_trying_every_way_down() {
        let node = |name: &str, next: &str| {
            format!(r#"{{"type":"record","name":"{name}","fields":[{{"name":"next","type":["null",{next}]}}]}}"#)
        };
        let schema = Schema::parse(source(&node("A", &format!(r#""A",{}"#, node("B", r#""A","B""#))))).unwrap();
        let json = format!("{}1{}", r#"{"next":"#.repeat(100), "}".repeat(100));
        assert!(schema.encode(&json::decode(json.as_bytes(), None).unwrap(), None).is_err());
    }

    #[test]
    fn the_same_id_is_another_schema_in_another_topic() {
        let all = schemas();
        enter_topic("ledger");
        assert_eq!(all.by_id(7, || Ok(source(LEDGER))).unwrap().source.text, LEDGER);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn any_bytes_are_read_or_refused(body in vec(prop_oneof![0..4u8, any::<u8>()], 0..24)) {
            let bytes = [&[0, 0, 0, 0, 7], &body[..]].concat();
            prop_assert!(schemas().decode(&bytes).ok().is_none_or(|(data, _)| data.field("next").is_some()));
        }
    }
}

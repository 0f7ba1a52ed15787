//! Avro in the schema registry's framing: a zero byte, the schema's id, and the datum.
//!
//! A union reads and writes as its plain value, an enum as text, a decimal as a number with its exact
//! digits, and dates and times as the numbers that they are stored as.
//!
//! apache-avro parses the schemas. The datum is walked here, because that library's values lose the order of a map.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use apache_avro::Schema as Type;
use apache_avro::schema::{Name, ResolvedSchema};

use super::avro_read::Reader;
use super::avro_write::Writer;
use super::{Data, Decoded};
use crate::{Context, Result, bail, ensure, host, schemas};

pub struct Schema {
    source: schemas::Schema,
    root: Type,
    named: HashMap<Name, Type>,
}

/// The schema that a value came in, and the branch of each union that more than one branch could fit.
#[derive(Clone)]
pub struct Written {
    pub schema: Arc<Schema>,
    pub(super) branches: Branches,
}

/// A field's place in a value, as a hash of the names and indexes that lead to it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(u64);

pub(super) type Branches = BTreeMap<Place, usize>;

impl Place {
    pub(super) fn then(self, step: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        (self.0, step).hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl Schema {
    pub fn parse(source: schemas::Schema) -> Result<Self> {
        let id = source.id;
        ensure!(source.format == "AVRO", "the schema with the id {id} is {}, and not Avro", source.format);
        let invalid = || format!("the schema with the id {id} is not valid Avro");
        let parse = |prepare: fn(&str) -> String| {
            Type::parse_str_with_list(&prepare(&source.text), source.references.iter().map(|(_, text)| prepare(text)))
        };
        // Registries hold schemas whose defaults do not fit their types, and reading needs no default.
        let (root, others) = parse(str::to_owned).or_else(|_| parse(without_defaults)).with_context(invalid)?;
        let resolved =
            ResolvedSchema::new_with_schemata(others.iter().chain([&root]).collect()).with_context(invalid)?;
        let named = resolved.get_names().iter().map(|(name, &named)| (name.clone(), named.clone())).collect();
        Ok(Self { source, root, named })
    }

    /// As the registry holds it.
    pub fn source(&self) -> &schemas::Schema {
        &self.source
    }

    /// A field that is left out gets its default, or null. With `like`, unions keep the branches that they had.
    pub fn encode(&self, data: &Data<'_>, like: Option<&Written>) -> Result<Vec<u8>> {
        self.encode_noting_gaps(data, like).map(|(bytes, _)| bytes)
    }

    /// Also returns whether a field was left out.
    pub(super) fn encode_noting_gaps(&self, data: &Data<'_>, like: Option<&Written>) -> Result<(Vec<u8>, bool)> {
        let mut bytes = vec![0];
        bytes.extend(self.source.id.to_be_bytes());
        let mut writer = Writer::new(self, like.map(|like| &like.branches), bytes);
        let written = writer.write(&self.root, data, Place::default());
        written.with_context(|| format!("it does not fit the Avro schema with the id {}", self.source.id))?;
        Ok((writer.bytes, writer.has_filled_in))
    }

    /// Follows a reference to a named type.
    pub(super) fn resolve<'s>(&'s self, kind: &'s Type) -> Result<&'s Type> {
        let Type::Ref { name } = kind else { return Ok(kind) };
        self.named.get(name).with_context(|| format!("the schema does not define `{name}`"))
    }
}

fn without_defaults(text: &str) -> String {
    fn strip(json: &mut serde_json::Value) {
        json.as_array_mut().into_iter().flatten().for_each(strip);
        if let Some(keys) = json.as_object_mut() {
            keys.shift_remove("default");
            keys.values_mut().for_each(strip);
        }
    }
    let Ok(mut json) = serde_json::from_str(text) else { return text.to_owned() };
    strip(&mut json);
    json.to_string()
}

/// Parsed schemas. The router caches their text.
#[derive(Default)]
pub(super) struct Schemas(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_id: HashMap<i32, Arc<Schema>>,
    /// With when it was asked for.
    latest: HashMap<String, (i64, Arc<Schema>)>,
}

const MOST_SCHEMAS: usize = 500;

impl Schemas {
    pub(super) fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Decoded<'a>> {
        let Some((&[0, ref id @ ..], body)) = bytes.split_first_chunk::<5>() else {
            bail!("the value is not Avro from a schema registry: it does not start with a zero byte and an id");
        };
        let id = i32::from_be_bytes(*id);
        let schema = self.by_id(id, || schemas::by_id(id))?;
        let mut reader = Reader::new(&schema, body);
        let data = reader
            .read_all(&schema.root)
            .with_context(|| format!("the value is not Avro of the schema with the id {id}"))?;
        let branches = reader.branches;
        Ok(Decoded { data, avro: Some(Written { schema, branches }) })
    }

    pub(super) fn latest(&self, subject: &str) -> Result<Arc<Schema>> {
        const FRESH_MILLISECONDS: i64 = 1000;
        let now = host::now();
        let known = self.known().latest.get(subject).cloned();
        if let Some((_, schema)) = known.filter(|(asked, _)| (now - asked).abs() < FRESH_MILLISECONDS) {
            return Ok(schema);
        }
        let source = schemas::latest(subject)?;
        let schema = self.by_id(source.id, || Ok(source))?;
        self.known().latest.insert(subject.to_owned(), (now, Arc::clone(&schema)));
        Ok(schema)
    }

    fn by_id(&self, id: i32, fetch: impl FnOnce() -> Result<schemas::Schema>) -> Result<Arc<Schema>> {
        let mut known = self.known();
        if let Some(schema) = known.by_id.get(&id) {
            return Ok(Arc::clone(schema));
        }
        if known.by_id.len() >= MOST_SCHEMAS {
            *known = Known::default();
        }
        let schema = Arc::new(Schema::parse(fetch()?)?);
        known.by_id.insert(id, Arc::clone(&schema));
        Ok(schema)
    }

    fn known(&self) -> std::sync::MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use apache_avro::types::Value;
    use apache_avro::writer::datum::GenericDatumWriter;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::codec::json;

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

    fn schemas() -> Schemas {
        let source = schemas::Schema { id: 7, format: "AVRO".into(), text: ORDER.into(), references: Vec::new() };
        let all = Schemas::default();
        all.by_id(7, || Ok(source)).unwrap();
        all
    }

    fn through(json: &str) -> Result<String> {
        let all = schemas();
        let bytes = all.by_id(7, || bail!("known"))?.encode(&json::decode(json.as_bytes(), None)?, None)?;
        Ok(String::from_utf8(all.decode(&bytes)?.data.to_json())?)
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
        assert!(why(r#"{"id":1,"extra":2}"#).ends_with("it has a field that `shop.Order` does not"));
        assert!(why(r#"{"id":1.5}"#).contains("in `id`"));
        assert!(why(r#"{"id":1,"price":0.001}"#).contains("in `price`"));
        assert!(
            why(r#"{"id":1,"next":{"id":"secret"}}"#).ends_with("in `next`: in `id`: text is not of the type Long")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn what_apache_avro_wrote_is_written_back_byte_for_byte(id: i64, note: Option<String>, amount: i32, is_long: bool, price in 1..128u8, ratio: f32) {
            let union = |index, value| Value::Union(index, Box::new(value));
            let fields = [
                ("id", Value::Long(id)),
                ("note", note.map_or(union(0, Value::Null), |note| union(1, Value::String(note)))),
                ("tier", union(1, Value::Null)),
                ("amount", if is_long { union(1, Value::Long(amount.into())) } else { union(0, Value::Int(amount)) }),
                ("price", Value::Decimal(apache_avro::Decimal::new([price]).unwrap())),
                ("side", Value::Enum(1, "SELL".into())),
                ("sides", Value::Array(vec![Value::Enum(0, "BUY".into())])),
                ("tags", Value::Map([("r".to_owned(), Value::Float(ratio))].into())),
                ("next", union(0, Value::Null)),
            ];
            let kind = Type::parse_str(ORDER).unwrap();
            let record = Value::Record(fields.map(|(name, value)| (name.to_owned(), value)).into());
            let body = GenericDatumWriter::builder(&kind).build().unwrap().write_value_to_vec(record).unwrap();
            let bytes = [&[0, 0, 0, 0, 7], &body[..]].concat();

            let Decoded { data, avro } = schemas().decode(&bytes).unwrap();

            prop_assert_eq!(data.field("id"), Some(&id.into()));
            prop_assert_eq!(&avro.as_ref().unwrap().schema.encode(&data, avro.as_ref()).unwrap(), &bytes);
        }

        #[test]
        fn any_bytes_are_read_or_refused(body in vec(prop_oneof![0..4u8, any::<u8>()], 0..24)) {
            let bytes = [&[0, 0, 0, 0, 7], &body[..]].concat();
            prop_assert!(schemas().decode(&bytes).ok().is_none_or(|decoded| decoded.data.field("next").is_some()));
        }
    }
}

//! Kafka Connect's JSON in its wrapper, `{"schema": …, "payload": …}`.
//!
//! Connect's reader hides a wrong wrapper: it drops a field that the schema lacks, and reads text in an `int32` as 0.
//! So a value is written with a schema that has been fitted to it.

mod fit;
mod payload;
mod schema;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use self::schema::Type;
use super::{Data, Number, json};
use crate::malformed::{self, BYTE_ORDER_MARK};
use crate::{Context, Result, scan};

/// What the schemas that are kept may come to, as text.
const MOST_BYTES: usize = 2 << 20;

/// Every record repeats its schema, which is parsed only the first time.
#[derive(Default)]
pub struct Wrappers(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_text: HashMap<Arc<[u8]>, Arc<Type>>,
    bytes: usize,
    last: Option<(Arc<[u8]>, Arc<Type>)>,
}

#[derive(Clone)]
pub struct Wrapper {
    schema: Schema,
    /// As `decimal.format=NUMERIC` writes them.
    has_numeric_decimals: bool,
}

#[derive(Clone)]
enum Schema {
    Null,
    Given(Arc<Type>),
    Inferred,
}

impl Wrappers {
    /// `None` for what has no wrapper.
    pub fn unwrap<'a>(&self, bytes: &'a [u8], names: Option<&'a [String]>) -> Result<Option<(Data<'a>, Wrapper)>> {
        let json = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((schema, payload)) = split(json, known.last.as_ref().map(|(text, _)| &**text)) else {
            return Ok(None);
        };
        let schema = match &json[schema] {
            b"null" => None,
            text if let Some(parsed) = known.parse(text).context("its wrapper's `schema` is not Connect's")? => {
                Some(parsed)
            }
            _ => return Ok(None),
        };
        let payload = &json[payload];
        // The type of a struct that reads as a number takes all its fields.
        let names = names.filter(|_| schema.as_ref().is_none_or(|schema| !schema.is_decimal()));
        let mut data = json::decode(payload, names).map_err(|fault| malformed::explain(payload, fault))?;
        let mut wrapper = Wrapper { schema: Schema::Null, has_numeric_decimals: false };
        if let Some(schema) = schema {
            payload::read(&schema, &mut data, &mut wrapper.has_numeric_decimals)
                .context("the payload is not what its wrapper's schema says")?;
            wrapper.schema = Schema::Given(schema);
        }
        Ok(Some((data, wrapper)))
    }
}

/// The places of the schema and the payload, in an object that has just those two.
fn split(json: &[u8], last_schema: Option<&[u8]>) -> Option<(Range<usize>, Range<usize>)> {
    let (start, mut schema, mut payload) = (scan::space(json, 0), None, None);
    if scan::byte(json, start) != b'{' {
        return None;
    }
    let end = scan::members(json, start + 1, |name, escaped, at| {
        let is = |wanted| scan::is_name(json, name.clone(), escaped, wanted);
        if is("schema") {
            let same = last_schema.filter(|last| json[at..].starts_with(last)).map(|last| at + last.len());
            Ok(schema.insert(at..same.map_or_else(|| scan::skip(json, at, 1), Ok)?).end)
        } else if is("payload") {
            Ok(payload.insert(at..scan::skip(json, at, 1)?).end)
        } else {
            Err(scan::Malformed::At(at))
        }
    });
    schema.zip(payload).filter(|_| end.is_ok_and(|end| scan::space(json, end) == json.len()))
}

impl Known {
    /// `None` for something that names no type, and so is a field of the user's own.
    fn parse(&mut self, text: &[u8]) -> Result<Option<Arc<Type>>> {
        if let Some((_, schema)) = self.last.as_ref().filter(|(last, _)| **last == *text) {
            return Ok(Some(Arc::clone(schema)));
        }
        if !self.by_text.contains_key(text) {
            let json = json::decode(text, None)?;
            if !Type::is_named_by(&json) {
                return Ok(None);
            }
            let schema = Type::parse(json.into_owned())?;
            if self.bytes > MOST_BYTES {
                *self = Self::default();
            }
            self.bytes += text.len();
            self.by_text.insert(text.into(), schema);
        }
        self.last = self.by_text.get_key_value(text).map(|(text, schema)| (Arc::clone(text), Arc::clone(schema)));
        Ok(self.last.as_ref().map(|(_, schema)| Arc::clone(schema)))
    }
}

impl Data<'_> {
    /// Replaces each number that is a date or a time with the text that `write` gives for it. In a Connect schema
    /// their types become `string`, so that a row in which one is null has the same schema as the others.
    pub fn write_times_as_text(&mut self, write: &impl Fn(&Number<'_>) -> Option<String>) {
        match self {
            Self::Number(number) if let Some(text) = write(number) => *self = text.into(),
            Self::List(items) => items.iter_mut().for_each(|item| item.write_times_as_text(write)),
            Self::Map(entries) => entries.iter_mut().for_each(|(_, data)| data.write_times_as_text(write)),
            Self::Typed(typed) => {
                typed.data.write_times_as_text(write);
                if let Some(kind) = Type::of(&typed.name).and_then(|kind| kind.with_text_times().cloned()) {
                    typed.name = kind.as_name();
                }
            }
            _ => {}
        }
    }
}

impl Wrapper {
    pub fn inferring() -> Self {
        Self { schema: Schema::Inferred, has_numeric_decimals: false }
    }

    pub fn has_schema(&self) -> bool {
        !matches!(self.schema, Schema::Null)
    }

    pub fn wrap(&self, data: &Data<'_>) -> Result<Vec<u8>> {
        let schema = match &self.schema {
            Schema::Null => None,
            Schema::Given(schema) => match fit::fit(Some(schema), &[data])? {
                // A field that could be null has become the whole value, which cannot.
                fitted if fitted.is_optional() && !schema.is_optional() && *data != Data::Null => {
                    Some(fitted.required())
                }
                fitted => Some(fitted),
            },
            Schema::Inferred => Some(fit::fit(None, &[data])?),
        };
        let text = schema.as_ref().map_or(&b"null"[..], |schema| schema.text());
        let mut json = Vec::with_capacity(text.len() + 512);
        [&b"{\"schema\":"[..], text, b",\"payload\":"].into_iter().for_each(|piece| json.extend_from_slice(piece));
        match &schema {
            Some(schema) => payload::write(schema, data, self.has_numeric_decimals, &mut json)?,
            None => json::encode(data, &mut json),
        }
        json.push(b'}');
        Ok(json)
    }
}

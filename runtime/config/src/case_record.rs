//! A record as a test case writes it, with only the parts that the case cares about.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use router_core::{InvalidTopic, Topic};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Time;

/// A YAML map or list stands for its JSON.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Null,
    Bytes(Vec<u8>),
    Json(String),
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "CaseRecordSection")]
pub struct CaseRecord {
    pub topic: Option<Topic>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub timestamp: Option<Option<i64>>,
    pub key: Option<Content>,
    pub value: Option<Content>,
    pub key_schema: Option<CaseSchema>,
    pub value_schema: Option<CaseSchema>,
    pub headers: Option<Vec<(String, Content)>>,
    /// These two are only for dead letters.
    pub cause: Option<String>,
    pub error: Option<String>,
}

/// Which of the case's schemas a key or a value is written in.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CaseSchema {
    pub id: Option<i32>,
    /// Its latest, which a module may have registered.
    pub subject: Option<String>,
    pub message: Option<String>,
    pub id_in: IdPlace,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdPlace {
    #[default]
    Frame,
    Header,
    Nowhere,
}

#[derive(Default)]
struct SchemaSection(CaseSchema);

impl<'de> Deserialize<'de> for SchemaSection {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for SchemaSection {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a schema's id, a subject, or a map with `id` or `subject`")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        let id = text.parse().ok();
        Ok(Self(CaseSchema { id, subject: id.is_none().then(|| text.to_owned()), ..self.0 }))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        let schema = CaseSchema::deserialize(de::value::MapAccessDeserializer::new(map))?;
        if schema.id.is_some() == schema.subject.is_some() {
            return Err(de::Error::custom("give either `id` or `subject`"));
        }
        Ok(Self(schema))
    }
}

/// Any value as JSON text, in which `1.10` or `True` is a string of just those characters.
#[derive(Deserialize)]
struct Verbatim(String);

/// It may be in one of `outputs`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct CaseTopic(pub Topic);

impl TryFrom<String> for CaseTopic {
    type Error = InvalidTopic;

    fn try_from(name: String) -> Result<Self, InvalidTopic> {
        Topic::destination(&name).map(Self)
    }
}

#[derive(Deserialize)]
struct CaseRecordSection {
    topic: Option<CaseTopic>,
    partition: Option<u16>,
    offset: Option<u64>,
    timestamp: Option<Verbatim>,
    key: Option<Verbatim>,
    key_base64: Option<String>,
    value: Option<Verbatim>,
    value_base64: Option<String>,
    key_schema: Option<SchemaSection>,
    value_schema: Option<SchemaSection>,
    headers: Option<Headers>,
    cause: Option<String>,
    error: Option<String>,
}

impl From<Verbatim> for Content {
    fn from(Verbatim(json): Verbatim) -> Self {
        match serde_json::from_str::<Option<String>>(&json) {
            Ok(text) => text.map_or(Self::Null, |text| Self::Bytes(text.into_bytes())),
            Err(_) => Self::Json(json),
        }
    }
}

impl Content {
    fn either(name: &str, written: Option<Verbatim>, base64: Option<String>) -> Result<Option<Self>, String> {
        match (written, base64.map(|text| BASE64_STANDARD.decode(text))) {
            (written, None) => Ok(written.map(Self::from)),
            (Some(_), Some(_)) => Err(format!("it has both `{name}` and `{name}_base64`; keep one")),
            (None, Some(bytes)) => {
                bytes.map(|bytes| Some(Self::Bytes(bytes))).map_err(|_| format!("`{name}_base64` is not base64"))
            }
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Null => None,
            Self::Bytes(bytes) => Some(bytes),
            Self::Json(json) => Some(json.as_bytes()),
        }
    }
}

struct Headers(Vec<(String, Content)>);

#[derive(Deserialize)]
struct HeaderSection {
    key: String,
    value: Option<Verbatim>,
    value_base64: Option<String>,
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Headers {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of names to values, or a list of `{key, value}`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, Verbatim>()? {
            self.0.push((name, value.into()));
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(HeaderSection { key, value, value_base64 }) = items.next_element()? {
            let value = Content::either("value", value, value_base64).map_err(de::Error::custom)?;
            self.0.push((key, value.ok_or_else(|| de::Error::missing_field("value"))?));
        }
        Ok(self)
    }
}

fn milliseconds(written: Verbatim) -> Result<Option<i64>, String> {
    let content = Content::from(written);
    let Some(text) = content.bytes().map(String::from_utf8_lossy) else { return Ok(None) };
    match text.parse() {
        Ok(number @ 0..) => Ok(Some(number)),
        _ => text.parse().map(|Time(time)| Some(time)).map_err(|error| format!("{error}, or in milliseconds")),
    }
}

impl TryFrom<CaseRecordSection> for CaseRecord {
    type Error = String;

    fn try_from(section: CaseRecordSection) -> Result<Self, String> {
        for (name, schema, content) in
            [("key", &section.key_schema, &section.key), ("value", &section.value_schema, &section.value)]
        {
            if schema.is_some() && content.is_none() {
                return Err(format!("it has `{name}_schema`, but no `{name}` to write in it"));
            }
        }
        Ok(Self {
            key_schema: section.key_schema.map(|schema| schema.0),
            value_schema: section.value_schema.map(|schema| schema.0),
            topic: section.topic.map(|CaseTopic(topic)| topic),
            partition: section.partition.map(i32::from),
            offset: section.offset.map(|offset| offset as i64),
            timestamp: section.timestamp.map(milliseconds).transpose()?,
            key: Content::either("key", section.key, section.key_base64)?,
            value: Content::either("value", section.value, section.value_base64)?,
            headers: section.headers.map(|headers| headers.0),
            cause: section.cause,
            error: section.error,
        })
    }
}

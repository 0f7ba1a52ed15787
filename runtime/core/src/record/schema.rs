//! Schemas, and what modules can ask of a registry.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Topic;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Schema {
    pub id: i32,
    pub guid: Option<Guid>,
    pub subject: Option<String>,
    #[serde(default = "avro")]
    pub format: String,
    pub text: String,
    /// Every schema that it refers to, dependencies first.
    #[serde(default)]
    pub references: Vec<Reference>,
}

/// What a header names a schema by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Guid(pub u128);

impl TryFrom<String> for Guid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let guid = u128::from_str_radix(&text.replace('-', ""), 16).ok().map(Self);
        guid.filter(|guid| guid.to_string().eq_ignore_ascii_case(&text))
            .ok_or("a GUID is written as a UUID is, in 32 hex digits with 4 hyphens")
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = format!("{:032x}", self.0);
        f.write_str(&[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Reference {
    pub name: String,
    pub text: String,
}

fn avro() -> String {
    "AVRO".to_owned()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    /// The subject, if one is known, chooses among the registry's contexts.
    ById {
        id: i32,
        subject: Option<String>,
    },
    ByGuid(Guid),
    Latest(String),
    Register(Registration),
    /// Whether it is registered already.
    LookUp(Registration),
    /// What a destination's registry calls this schema, which is registered there if need be.
    Copy(SchemaCopy),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(i32),
    Guid(Guid),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecordPart {
    Key,
    Value,
}

impl RecordPart {
    pub fn name(self) -> &'static str {
        if self == Self::Key { "key" } else { "value" }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SchemaCopy {
    pub id: SchemaId,
    pub part: RecordPart,
    pub source: Topic,
    pub destination: Topic,
}

impl SchemaCopy {
    /// That of the source under Confluent's default strategy.
    pub fn source_subject(&self) -> String {
        format!("{}-{}", self.source, self.part.name())
    }

    /// For a run that writes nowhere: the schema must be known, and it keeps its id.
    pub fn rehearse(&self, schemas: &dyn Schemas) -> Answer {
        match self.id {
            SchemaId::Number(id) => schemas.ask(Question::ById { id, subject: Some(self.source_subject()) }),
            SchemaId::Guid(guid) => {
                let found = Arc::unwrap_or_clone(schemas.ask(Question::ByGuid(guid))?);
                Ok(Arc::new(Schema { guid: Some(guid), ..found }))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Registration {
    pub subject: String,
    pub format: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum Unanswered {
    /// The registry's last word, which the module gets.
    Refused(String),
    /// Ask again later.
    Outage(String),
}

pub type Answer = Result<Arc<Schema>, Unanswered>;

pub trait Schemas: Send + Sync {
    /// It may wait, but only briefly.
    fn ask(&self, question: Question) -> Answer;

    /// Whether an id can mean another schema under another subject.
    fn has_contexts(&self) -> bool {
        false
    }
}

/// Gives every question this answer.
impl Schemas for Unanswered {
    fn ask(&self, _: Question) -> Answer {
        Err(self.clone())
    }
}

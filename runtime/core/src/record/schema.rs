//! Schemas, and what modules can ask of a registry.

use std::sync::Arc;

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Schema {
    pub id: i32,
    pub subject: Option<String>,
    #[serde(default = "avro")]
    pub format: String,
    pub text: String,
    /// Every schema that it refers to, dependencies first.
    #[serde(default)]
    pub references: Vec<Reference>,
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
    Latest(String),
    Register(Registration),
    /// Whether it is registered already.
    LookUp(Registration),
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

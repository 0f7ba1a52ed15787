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
    ById(i32),
    Latest(String),
    Register { subject: String, format: String, text: String },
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
}

/// Gives every question this answer.
impl Schemas for Unanswered {
    fn ask(&self, _: Question) -> Answer {
        Err(self.clone())
    }
}

//! A schema, as a registry holds it.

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

//! The `tables` section.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use router_core::{Problem, Topic};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::file::File;
use super::job::{Connection, Output};
use super::resolve::Resolver;

#[derive(Deserialize, JsonSchema)]
pub struct TableSection {
    /// A topic on the input's cluster.
    topic: Option<Topic>,
    /// A file in the `records` format, relative to this one.
    file: Option<PathBuf>,
    /// How its values are written.
    #[serde(default)]
    format: TableFormat,
    /// For Protobuf with no frame.
    proto: Option<Proto>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum TableFormat {
    #[default]
    Json,
    Text,
    Ltsv,
    Msgpack,
    Avro,
    Protobuf,
    Registry,
    Connect,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Proto {
    /// The text of a `.proto` file.
    schema: String,
    /// Its full name; by default, the file's first.
    message: Option<String>,
    /// The texts of the files that it imports, by their names.
    #[serde(default)]
    imports: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableSpec {
    pub name: String,
    pub source: TableSource,
    /// What a module is told of it, as JSON.
    pub settings: String,
    pub holds_json: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableSource {
    Topic(Topic),
    File(PathBuf),
    /// A test's case fills it.
    Case,
}

impl TableSpec {
    /// One that only a test's case has.
    pub(super) fn of_case(name: &str) -> Self {
        let settings = json!({"format": TableFormat::default()}).to_string();
        Self { name: name.to_owned(), source: TableSource::Case, settings, holds_json: true }
    }
}

impl Resolver<'_> {
    /// With the connection to those that are topics.
    pub fn tables(&self, file: &File, output: &Output) -> (Vec<TableSpec>, Option<Connection>) {
        let tables: Vec<_> = file.tables.iter().map(|(name, section)| self.table(name, section)).collect();
        let first_topic = tables.iter().find(|table| matches!(table.source, TableSource::Topic(_)));
        let connection = match (first_topic, &file.input.kafka, output) {
            (None, ..) => None,
            _ if self.invocation.rehearsal.is_some() => None,
            (_, Some(input), _) => Some(self.input_connection(input)),
            (_, None, Output::Kafka(outputs)) => Some(outputs[0].connection.clone()),
            (Some(TableSpec { name, .. }), None, Output::Stdout(_)) => {
                if !self.is_spoilt("input") && !self.is_spoilt("output") {
                    let why = "is a topic, but the job has no Kafka at either end";
                    self.refuse_table(name, why, "give it a `file`, or give the job `input.kafka`");
                }
                None
            }
        };
        (tables, connection)
    }

    fn table(&self, name: &str, section: &TableSection) -> TableSpec {
        if name.is_empty() || name.len() > 100 || name.contains(char::is_control) {
            self.refuse_table(name, "has a name that is not allowed", "use 1 to 100 printable characters");
        }
        let folder = self.invocation.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let source = match (&section.topic, &section.file) {
            (Some(topic), None) => TableSource::Topic(topic.clone()),
            (None, Some(path)) => TableSource::File(folder.join(path)),
            _ => {
                self.refuse_table(name, "needs either `topic` or `file`", "give just one of them");
                TableSource::Case
            }
        };
        let needs_registry = match (section.format, &section.proto) {
            (TableFormat::Protobuf, Some(_)) => false,
            (_, Some(_)) => {
                self.refuse_table(name, "has a `proto` that is not used", "set `format: protobuf`");
                false
            }
            (format, None) => matches!(format, TableFormat::Avro | TableFormat::Protobuf | TableFormat::Registry),
        };
        if needs_registry && self.node("schema_registry").is_none() && self.invocation.rehearsal.is_none() {
            self.refuse_table(name, "has a format that needs a schema registry", "add `schema_registry`");
        }
        let holds_json = matches!(section.format, TableFormat::Json | TableFormat::Connect);
        let mut settings = json!({"format": section.format});
        if let Some(proto) = &section.proto {
            settings["proto"] = json!(proto);
        }
        TableSpec { name: name.to_owned(), source, settings: settings.to_string(), holds_json }
    }

    /// Not by a dotted key, because the name may have a dot.
    fn refuse_table(&self, name: &str, why: &str, help: &str) {
        if !self.findings.touches(&["tables", name]) {
            let problem = Problem::invalid(format!("the table `{name}` {why}"));
            self.findings.report(problem.at(self.root.place_of(&["tables", name])).help(help));
        }
    }
}

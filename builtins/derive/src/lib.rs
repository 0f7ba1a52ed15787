//! Derives the schema of a new key or value from that of the record it is made of, and registers it.

mod avro;
mod json;
mod protobuf;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use wasm_router_sdk::codec::{Decoded, Path, Schema, SubjectStrategy, Target};
use wasm_router_sdk::{Context, Result, bail, schemas};

pub use self::avro::Outline;

/// A field of the source, and the name that it gets.
pub struct NamedField {
    pub name: String,
    pub path: Path,
}

/// The schemas that have been derived in one way.
pub struct Derived {
    strategy: SubjectStrategy,
    /// The source's schema is held, so that no other gets its address.
    known: HashMap<Use, (Arc<Schema>, Schema)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Use {
    schema_address: usize,
    type_name: Option<String>,
    topic: Option<String>,
}

impl Derived {
    pub fn new(strategy: SubjectStrategy) -> Self {
        Self { strategy, known: HashMap::new() }
    }

    /// `derive` gives the text of a schema of the source's own kind, with no references.
    pub fn get(
        &mut self,
        source: &Decoded<'_>,
        target: Target<'_>,
        derive: impl FnOnce() -> Result<String>,
    ) -> Result<&Schema> {
        const MOST: usize = 2000;
        let own = source.origin.schema().context("the record has no schema to derive one from")?;
        let key = Use {
            schema_address: Arc::as_ptr(own).addr(),
            type_name: source.data.own_type().map(|name| name.as_str().to_owned()),
            topic: target.topic.map(str::to_owned),
        };
        if self.known.len() >= MOST && !self.known.contains_key(&key) {
            self.known.clear();
        }
        let entry = match self.known.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert((Arc::clone(own), register(self.strategy, own, derive()?, target)?)),
        };
        Ok(&entry.1)
    }
}

fn register(strategy: SubjectStrategy, own: &Schema, text: String, target: Target<'_>) -> Result<Schema> {
    let source = schemas::Schema { id: 0, format: own.source().format.clone(), text, references: Vec::new() };
    if target.topic.is_none() && strategy != SubjectStrategy::Record {
        bail!("a schema is registered for the destination, and there is none; give `--to`");
    }
    let subject = strategy.subject(target, || Schema::parse(source.clone()).ok()?.name())?;
    let id = schemas::register(&subject, &source.format, &source.text)
        .with_context(|| format!("cannot register `{subject}`"))?;
    Schema::parse(schemas::Schema { id, ..source })
}

fn split_name(full: &str) -> (&str, &str) {
    full.rsplit_once('.').unwrap_or(("", full))
}

/// A record of just these fields. `own_name` is that of the source's record.
pub fn key(
    source: &Schema,
    own_name: &str,
    fields: &[NamedField],
    name: Option<&str>,
    namespace: Option<&str>,
) -> Result<String> {
    let (own_namespace, own) = split_name(own_name);
    let given = name.map_or(format!("{own}Key"), str::to_owned);
    let (package, short) = given.rsplit_once('.').unwrap_or((namespace.unwrap_or(own_namespace), &given));
    match source {
        Schema::Protobuf(schema) => protobuf::key(schema, own_name, fields, package, short),
        Schema::Json(schema) => json::key(schema, fields, [package, short].join(".").trim_start_matches('.')),
        _ => Outline::of(source.source())?.key(fields, name, namespace),
    }
}

/// An Avro schema or a JSON Schema for values that lack these fields.
pub fn without(source: &Schema, removed: &[Path]) -> Result<String> {
    let paths: Vec<_> = removed.iter().map(Path::parts).collect();
    match (source, source.source()) {
        (Schema::Json(schema), _) => json::without(schema, &paths),
        (_, schema) if paths.is_empty() && schema.references.is_empty() => Ok(schema.text.clone()),
        (_, schema) => Ok(Outline::of(schema)?.value(&paths)),
    }
}

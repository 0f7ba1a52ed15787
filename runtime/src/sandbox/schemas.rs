//! The contract's `schemas` interface.

use wasmtime::Result;

use super::bindings::schemas;
use super::bindings::types::Failure;
use super::host::State;
use crate::flow::Schema;

fn lower(schema: &Schema) -> schemas::Schema {
    let references = schema.references.iter().map(|reference| (reference.name.clone(), reference.text.clone()));
    schemas::Schema {
        id: schema.id,
        format: schema.format.clone(),
        text: schema.text.clone(),
        references: references.collect(),
    }
}

impl State {
    fn with_schemas<T>(
        &self,
        answer: impl FnOnce(&mut Vec<Schema>) -> Result<T, String>,
    ) -> Result<Result<T, Failure>> {
        let schemas = self.services.schemas.as_ref().ok_or_else(|| "no schema registry is configured".to_owned());
        Ok(schemas.and_then(|schemas| answer(&mut schemas.lock())).map_err(|message| Failure { message }))
    }
}

impl schemas::Host for State {
    fn by_id(&mut self, id: i32) -> Result<Result<schemas::Schema, Failure>> {
        self.with_schemas(|all| {
            all.iter().find(|schema| schema.id == id).map(lower).ok_or(format!("there is no schema with the id {id}"))
        })
    }

    fn latest(&mut self, subject: String) -> Result<Result<schemas::Schema, Failure>> {
        self.with_schemas(|all| {
            let latest = all.iter().rfind(|schema| schema.subject.as_ref() == Some(&subject));
            latest.map(lower).ok_or_else(|| format!("there is no subject {subject:?}"))
        })
    }

    /// As in a registry, the same schema has the same id under every subject.
    fn register(&mut self, subject: String, format: String, text: String) -> Result<Result<i32, Failure>> {
        const MOST_SCHEMAS: usize = 1000;
        const MOST_BYTES: usize = 1 << 20;
        self.with_schemas(|all| {
            let same =
                all.iter().find(|schema| (&schema.format, &schema.text) == (&format, &text)).map(|schema| schema.id);
            let id = same.unwrap_or_else(|| all.iter().map(|schema| schema.id).max().unwrap_or(0).saturating_add(1));
            if !all.iter().any(|schema| schema.id == id && schema.subject.as_ref() == Some(&subject)) {
                if all.len() >= MOST_SCHEMAS || subject.len() + format.len() + text.len() > MOST_BYTES {
                    return Err(format!("a test holds at most {MOST_SCHEMAS} schemas of 1 MiB"));
                }
                all.push(Schema { id, subject: Some(subject), format, text, references: Vec::new() });
            }
            Ok(id)
        })
    }
}

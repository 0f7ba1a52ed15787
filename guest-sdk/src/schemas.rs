//! The config's `schema_registry`. In `router test`, it holds the case's `schemas`.
//!
//! The router caches answers and waits out outages, so an error here is final.

use crate::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    /// It can be -1 for a schema that was found by its GUID.
    pub id: i32,
    /// `AVRO`, `JSON` or `PROTOBUF`.
    pub format: String,
    pub text: String,
    /// The name and the text of every schema that it refers to, dependencies first.
    pub references: Vec<(String, String)>,
}

pub fn by_id(id: i32) -> Result<Schema> {
    router::by_id(id)
}

/// The GUID is in the usual form of a UUID.
pub fn by_guid(guid: &str) -> Result<Schema> {
    router::by_guid(guid)
}

pub fn latest(subject: &str) -> Result<Schema> {
    router::latest(subject)
}

/// Returns the schema's id.
pub fn register(subject: &str, format: &str, text: &str) -> Result<i32> {
    router::register(subject, format, text)
}

#[cfg(target_arch = "wasm32")]
mod router {
    use super::Schema;
    use crate::component::bindings::router::guest::schemas;
    use crate::{Error, Result};

    fn lift(found: Result<schemas::Schema, schemas::Failure>) -> Result<Schema> {
        let schemas::Schema { id, format, text, references } = found.map_err(|failure| Error::msg(failure.message))?;
        Ok(Schema { id, format, text, references })
    }

    pub fn by_id(id: i32) -> Result<Schema> {
        lift(schemas::by_id(id))
    }

    pub fn by_guid(guid: &str) -> Result<Schema> {
        lift(schemas::by_guid(guid))
    }

    pub fn latest(subject: &str) -> Result<Schema> {
        lift(schemas::latest(subject))
    }

    pub fn register(subject: &str, format: &str, text: &str) -> Result<i32> {
        schemas::register(subject, format, text).map_err(|failure| Error::msg(failure.message))
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod router {
    use super::Schema;
    use crate::{Result, bail};

    const ABSENT: &str = "there is no schema registry under `cargo test`; use `router test`";

    pub fn by_id(_: i32) -> Result<Schema> {
        bail!(ABSENT)
    }

    pub fn by_guid(_: &str) -> Result<Schema> {
        bail!(ABSENT)
    }

    pub fn latest(_: &str) -> Result<Schema> {
        bail!(ABSENT)
    }

    pub fn register(_: &str, _: &str, _: &str) -> Result<i32> {
        bail!(ABSENT)
    }
}

//! The trait for a module that keeps state or has more than one hook.

use serde::de::DeserializeOwned;

use crate::{Record, Result, Verdict, anyhow};

/// Every hook of the contract. Write the ones that you need, inside [`export!`](crate::export).
///
/// Each worker has its own instance, whose state is lost on a trap or a reload. A record can
/// arrive again after a trap, a restart or a rebalance.
pub trait Module: Sized + 'static {
    /// Called once, before any hook. An error refuses the module.
    fn configure(config: &Config) -> Result<Self>;

    /// Sees each record before any module routes it.
    fn on_consume(&mut self, _record: &Record) -> Result<Verdict> {
        Ok(Verdict::Keep)
    }

    fn route(&mut self, _record: &Record) -> Result<Verdict> {
        Ok(Verdict::Keep)
    }

    /// Sees each outgoing copy, before its partition is chosen.
    fn on_send(&mut self, _record: &Record) -> Result<Verdict> {
        Ok(Verdict::Keep)
    }

    /// Sees the final outcome of each copy.
    fn on_acknowledgement(&mut self, _acknowledgements: &[Acknowledgement]) {}

    /// Sees the offsets that were committed. Each is the next one to read.
    fn on_commit(&mut self, _offsets: &[Position]) {}

    /// Called last, on shutdown or reload, but not after a trap.
    fn close(&mut self) {}
}

/// The module's `config`, with what `--set` added.
#[derive(Clone, Debug)]
pub struct Config(String);

impl Config {
    pub fn new(json: impl Into<String>) -> Self {
        Self(json.into())
    }

    /// An error names the key at fault. Use `#[serde(deny_unknown_fields)]` to catch misspelt ones.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // Through a `Value`, because a position in JSON that the user never saw would mislead.
        let value: serde_json::Value = serde_json::from_str(&self.0)?;
        serde_path_to_error::deserialize(value).map_err(|error| {
            // serde quotes a value of the wrong type, and it may be a secret.
            let message = error.inner().to_string();
            match message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid")) {
                Some((_, expected)) => anyhow!("{}: expected {expected}", error.path()),
                None => anyhow!("{error}"),
            }
        })
    }

    pub fn as_json(&self) -> &str {
        &self.0
    }
}

/// A place in a topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// The final outcome of one copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acknowledgement {
    pub source: Position,
    pub topic: String,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub timestamp: Option<i64>,
    /// In bytes; `None` for a null key.
    pub key_size: Option<u32>,
    /// In bytes; `None` for a tombstone.
    pub value_size: Option<u32>,
    /// Why the copy was not written.
    pub error: Option<String>,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_config_error_names_its_key_and_not_its_value() {
        let error = Config::new(r#"{"limits":{"price":"high"}}"#).parse::<BTreeMap<String, BTreeMap<String, u32>>>();
        assert_eq!(error.unwrap_err().to_string(), "limits.price: expected u32");
    }
}

//! The config of `builtin:debezium`, checked.

use serde::Deserialize;
use wasm_router_derive::NamedField;
use wasm_router_sdk::codec::{Format, Path, SubjectStrategy};
use wasm_router_sdk::{Config, Result, ensure};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub format: Format,
    pub deletes: Deletes,
    add_fields: Vec<Path>,
    pub key: Option<Path>,
    pub key_format: Option<Format>,
    pub times: Times,
    pub output_format: Option<Format>,
    pub subject_strategy: SubjectStrategy,
    pub record_name: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deletes {
    Tombstone,
    Rewrite,
    Discard,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Times {
    Stored,
    Iso,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            format: Format::Connect,
            deletes: Deletes::Tombstone,
            add_fields: Vec::new(),
            key: None,
            key_format: None,
            times: Times::Stored,
            output_format: None,
            subject_strategy: SubjectStrategy::default(),
            record_name: None,
        }
    }
}

impl Settings {
    /// Also returns the fields that each row gains.
    pub fn read(config: &Config) -> Result<(Self, Vec<NamedField>)> {
        let settings: Self = config.parse()?;
        ensure!(
            settings.format.has_schemas(),
            "format: Debezium does not write this\nhelp: use `connect` for JSON, with or without its wrapper, or `registry`"
        );
        ensure!(
            settings.key_format.is_none() || settings.key.is_some(),
            "key_format: it is not used\nhelp: give `key`, or remove it"
        );
        let named = |path: &Path| NamedField { name: format!("__{}", path.parts().join("_")), path: path.clone() };
        let added: Vec<_> = settings.add_fields.iter().map(named).collect();
        for (index, NamedField { name, .. }) in added.iter().enumerate() {
            let is_new = added[..index].iter().all(|earlier| earlier.name != *name);
            ensure!(is_new, "add_fields: two would be named `{name}`\nhelp: remove one");
        }
        Ok((settings, added))
    }
}

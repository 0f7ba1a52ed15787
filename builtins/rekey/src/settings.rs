//! The config of `builtin:rekey`, checked.

use serde::Deserialize;
use serde_json::Value;
use wasm_router_derive::NamedField;
use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::codec::{Format, Path, SubjectStrategy};
use wasm_router_sdk::{Config, Result, anyhow, bail, ensure};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    fields: Value,
    key_format: Option<KeyFormat>,
    pub from: Source,
    pub format: Format,
    pub proto: Option<Proto>,
    pub key_proto: Option<Proto>,
    pub subject_strategy: SubjectStrategy,
    pub key_subject_strategy: SubjectStrategy,
    pub remove_from_value: bool,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub null_field: NullField,
    pub tombstones: Tombstones,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Value,
    Key,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyFormat {
    String,
    Json,
    Avro,
    Registry,
    Protobuf,
    Connect,
}

impl KeyFormat {
    pub fn format(self) -> Format {
        match self {
            Self::String => Format::Text,
            Self::Json => Format::Json,
            Self::Avro => Format::Avro,
            Self::Registry => Format::Registry,
            Self::Protobuf => Format::Protobuf,
            Self::Connect => Format::Connect,
        }
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NullField {
    #[default]
    NullKey,
    Fail,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tombstones {
    #[default]
    Fail,
    Discard,
}

fn is_avro_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_numeric()) && name.chars().all(|it| it.is_alphanumeric() || it == '_')
}

impl Settings {
    pub fn read(config: &Config) -> Result<(Self, Vec<NamedField>, KeyFormat)> {
        let settings: Self = config.parse()?;
        let fields = settings.key_fields()?;
        let key_format = settings.key_format.unwrap_or(match settings.format {
            _ if settings.key_proto.is_some() => KeyFormat::Protobuf,
            Format::Avro => KeyFormat::Avro,
            Format::Registry | Format::Protobuf if settings.proto.is_none() => KeyFormat::Registry,
            Format::Connect => KeyFormat::Connect,
            _ if fields.len() > 1 || settings.fields.is_object() => KeyFormat::Json,
            _ => KeyFormat::String,
        });
        settings.check(&fields, key_format)?;
        Ok((settings, fields, key_format))
    }

    fn key_fields(&self) -> Result<Vec<NamedField>> {
        const HELP: &str = "help: write `fields: [PATH, ...]`, or `fields: {NAME: PATH, ...}`";
        let field = |name: Option<&String>, path: &Value| {
            let Some(path) = path.as_str() else { bail!("fields: a path must be text\n{HELP}") };
            let path: Path = path.parse().map_err(|error| anyhow!("fields: {error}"))?;
            Ok(NamedField { name: name.map_or(path.name(), String::as_str).to_owned(), path })
        };
        let fields: Vec<_> = match &self.fields {
            Value::Null => Vec::new(),
            Value::Object(named) => named.iter().map(|(name, path)| field(Some(name), path)).collect::<Result<_>>()?,
            Value::Array(paths) => paths.iter().map(|path| field(None, path)).collect::<Result<_>>()?,
            path => vec![field(None, path)?],
        };
        ensure!(!fields.is_empty(), "it needs `fields`, of which the key is made\n{HELP}");
        for (index, NamedField { name, .. }) in fields.iter().enumerate() {
            let is_new = fields[..index].iter().all(|earlier| earlier.name != *name);
            ensure!(is_new, "fields: two are named `{name}`\nhelp: name them, as in `fields: {{NAME: PATH, ...}}`");
        }
        Ok(fields)
    }

    fn check(&self, fields: &[NamedField], key_format: KeyFormat) -> Result<()> {
        const NAME_HELP: &str = "help: use letters, digits and `_`, and start with a letter";
        ensure!(self.format != Format::Text, "format: `text` has no fields\nhelp: use `builtin:map` with `key`");
        ensure!(
            key_format != KeyFormat::String || fields.len() == 1,
            "key_format: `string` takes one field\nhelp: use `json` or `avro`, or join them with `builtin:map`"
        );
        ensure!(
            !self.remove_from_value || self.from == Source::Value,
            "remove_from_value: the fields come from the key\nhelp: use `builtin:map` with `remove`"
        );
        let is_framed = |format, proto: &Option<Proto>| {
            matches!(format, Format::Avro | Format::Registry | Format::Protobuf) && proto.is_none()
        };
        let registers = is_framed(key_format.format(), &self.key_proto) && is_framed(self.format, &self.proto);
        for (key, given) in [("name", &self.name), ("namespace", &self.namespace)] {
            let Some(given) = given else { continue };
            ensure!(
                registers,
                "{key}: it names a key's schema that is derived from the value's\nhelp: set `format: registry`, or remove it"
            );
            ensure!(given.split('.').all(is_avro_name), "{key}: this is not a name in Avro\n{NAME_HELP}");
        }
        match fields.iter().find(|field| registers && !is_avro_name(&field.name)) {
            Some(NamedField { name, .. }) => bail!("fields: `{name}` is not a name in Avro\n{NAME_HELP}"),
            None => Ok(()),
        }
    }
}

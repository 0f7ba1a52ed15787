//! The config of `builtin:map`, compiled.

use serde::Deserialize;
use serde_json::{Map, Value};
use wasm_router_expression::{Cel, Expression, Values};
use wasm_router_sdk::codec::{Codec, Format, Path};
use wasm_router_sdk::{Config, Result, anyhow, bail};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    when: Option<String>,
    for_each: Option<String>,
    #[serde(deserialize_with = "present")]
    topic: Option<Value>,
    #[serde(deserialize_with = "present")]
    key: Option<Value>,
    #[serde(deserialize_with = "present")]
    value: Option<Value>,
    #[serde(deserialize_with = "present")]
    partition_by: Option<Value>,
    #[serde(deserialize_with = "present")]
    timestamp: Option<Value>,
    headers: Map<String, Value>,
    set: Map<String, Value>,
    remove: Vec<Path>,
    format: Format,
    output_format: Option<Format>,
}

/// So that `key: null` is the expression `null`, and not a key that was left out.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// An expression, and its key in the config.
pub struct Rule {
    pub key: String,
    pub expression: Expression,
}

pub struct Mapping {
    pub cel: Cel,
    pub values: Values,
    pub output: Codec,
    pub when: Option<Rule>,
    pub for_each: Option<Rule>,
    pub topic: Option<Rule>,
    pub key: Option<Rule>,
    pub value: Option<Rule>,
    pub partition_by: Option<Rule>,
    pub timestamp: Option<Rule>,
    pub headers: Vec<(String, Rule)>,
    pub set: Vec<(Path, Rule)>,
    pub remove: Vec<Path>,
}

impl Mapping {
    pub fn compile(config: &Config) -> Result<Self> {
        let settings: Settings = config.parse()?;
        let (cel, mut values) = (Cel::default(), Values::new(settings.format));
        let output = Codec::new(settings.output_format.unwrap_or(settings.format));
        let edits_fields = !settings.set.is_empty() || !settings.remove.is_empty();
        if settings.value.is_none() && (edits_fields || output.format() != settings.format) {
            values.read_every_field();
        }

        let has_item = settings.for_each.is_some();
        let mut rule = |key: &str, source: Value| {
            let source = match source {
                Value::String(source) => source,
                Value::Array(_) | Value::Object(_) => {
                    bail!("{key}: expected an expression\nhelp: put quotes around one that starts with `[` or `{{`")
                }
                scalar => scalar.to_string(),
            };
            let sees_item = has_item && !matches!(key, "when" | "for_each");
            Ok(Rule { key: key.to_owned(), expression: cel.compile(key, &source, sees_item, &mut values)? })
        };
        let mut optional = |key, source: Option<Value>| source.map(|source| rule(key, source)).transpose();
        let when = optional("when", settings.when.map(Value::from))?;
        let for_each = optional("for_each", settings.for_each.map(Value::from))?;
        let (topic, key) = (optional("topic", settings.topic)?, optional("key", settings.key)?);
        let (value, timestamp) = (optional("value", settings.value)?, optional("timestamp", settings.timestamp)?);
        let partition_by = optional("partition_by", settings.partition_by)?;
        let headers = settings.headers.into_iter().map(|(name, source)| {
            let rule = rule(&format!("headers.{name}"), source)?;
            Ok((name, rule))
        });
        let headers = headers.collect::<Result<_>>()?;
        let set = settings.set.into_iter().map(|(path, source)| {
            let key = format!("set.{path}");
            Ok((path.parse().map_err(|error| anyhow!("{key}: {error}"))?, rule(&key, source)?))
        });
        let (set, mut remove) = (set.collect::<Result<_>>()?, settings.remove);
        Path::order_for_removal(&mut remove);
        Ok(Self {
            cel,
            values,
            output,
            when,
            for_each,
            topic,
            key,
            value,
            partition_by,
            timestamp,
            headers,
            set,
            remove,
        })
    }
}

//! The config of `builtin:map`, compiled.

use std::cell::RefCell;

use serde::Deserialize;
use serde_json::{Map, Value};
use wasm_router_expression::{Cel, Expression, Gives, Role, Values};
use wasm_router_sdk::codec::avro::TextToBytes;
use wasm_router_sdk::codec::{Codec, FieldWatch, Format, Selector};
use wasm_router_sdk::{Config, Result, anyhow, bail, host};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    #[serde(deserialize_with = "present")]
    when: Option<Value>,
    #[serde(deserialize_with = "present")]
    for_each: Option<Value>,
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
    replace: Map<String, Value>,
    remove: Vec<Selector>,
    format: Format,
    output_format: Option<Format>,
    text_to_bytes: Option<TextToBytes>,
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
    /// The config has an `output_format`.
    pub names_output: bool,
    pub when: Option<Rule>,
    pub for_each: Option<Rule>,
    pub topic: Option<Rule>,
    pub key: Option<Rule>,
    pub value: Option<Rule>,
    pub partition_by: Option<Rule>,
    pub timestamp: Option<Rule>,
    pub headers: Vec<(String, Rule)>,
    pub set: Vec<(Selector, Rule)>,
    pub replace: Vec<(Selector, Rule)>,
    pub remove: Vec<Selector>,
    pub watch: RefCell<FieldWatch>,
}

struct Compiler {
    cel: Cel,
    values: Values,
}

impl Compiler {
    fn rule(&mut self, key: &str, source: Value, role: Role) -> Result<Rule> {
        let source = match source {
            Value::String(source) => source,
            Value::Array(_) | Value::Object(_) => {
                bail!("{key}: expected an expression\nhelp: put quotes around one that starts with `[` or `{{`")
            }
            scalar => scalar.to_string(),
        };
        Ok(Rule { key: key.to_owned(), expression: self.cel.compile(key, &source, role, &mut self.values)? })
    }

    fn optional(&mut self, key: &str, source: Option<Value>, role: Role) -> Result<Option<Rule>> {
        source.map(|source| self.rule(key, source, role)).transpose()
    }

    /// For the keys that choose what is rewritten, where null can only be a line that was left unfinished.
    fn choice(&mut self, key: &str, source: Option<Value>, gives: Gives) -> Result<Option<Rule>> {
        if source == Some(Value::Null) {
            host::report_mistake(&format!("{key}: it is empty\nhelp: give it an expression, or leave `{key}` out"));
            return Ok(None);
        }
        self.optional(key, source, Role { gives, ..Role::default() })
    }

    fn by_path(&mut self, section: &str, sources: Map<String, Value>, role: Role) -> Result<Vec<(Selector, Rule)>> {
        let rules = sources.into_iter().map(|(path, source)| {
            let key = format!("{section}.{path}");
            Ok((path.parse().map_err(|error| anyhow!("{key}: {error}"))?, self.rule(&key, source, role)?))
        });
        rules.collect()
    }
}

impl Mapping {
    pub fn compile(config: &Config) -> Result<Self> {
        let settings: Settings = config.parse()?;
        let output = Codec::new(settings.output_format.unwrap_or(settings.format));
        if settings.text_to_bytes.is_some() && output.format() != Format::Avro {
            bail!("text_to_bytes: only Avro has a schema that says which fields are bytes\nhelp: remove it");
        }
        let mut compiler = Compiler { cel: Cel::default(), values: Values::new(settings.format) };
        let edits_fields = !settings.set.is_empty() || !settings.replace.is_empty() || !settings.remove.is_empty();
        if settings.value.is_none() && (edits_fields || settings.output_format.is_some()) {
            compiler.values.read_every_field();
        }

        let when = compiler.choice("when", settings.when, Gives::Truth)?;
        let for_each = compiler.choice("for_each", settings.for_each, Gives::List)?;
        let role = Role { has_item: for_each.is_some(), ..Role::default() };
        let topic = compiler.optional("topic", settings.topic, Role { gives: Gives::Text, ..role })?;
        let key = compiler.optional("key", settings.key, role)?;
        let value = compiler.optional("value", settings.value, role)?;
        let timestamp = compiler.optional("timestamp", settings.timestamp, Role { gives: Gives::Time, ..role })?;
        let partition_by = compiler.optional("partition_by", settings.partition_by, role)?;
        let headers = settings.headers.into_iter().map(|(name, source)| {
            let rule = compiler.rule(&format!("headers.{name}"), source, role)?;
            Ok((name, rule))
        });
        let headers = headers.collect::<Result<_>>()?;
        let set = compiler.by_path("set", settings.set, role)?;
        let replace = compiler.by_path("replace", settings.replace, Role { has_current: true, ..role })?;

        let mut watch = FieldWatch::default();
        // `set` may add its field, so only its parent must be there.
        let parents = set.iter().filter_map(|(selector, _)| {
            let (_, parent) = selector.steps().split_last().filter(|(_, parent)| !parent.is_empty())?;
            Some(Selector::new(selector.to_string(), parent.to_vec()))
        });
        for selector in parents.chain(replace.iter().map(|(it, _)| it).chain(&settings.remove).cloned()) {
            watch.add(selector);
        }
        Ok(Self {
            cel: compiler.cel,
            values: compiler.values,
            output: output.with_text_to_bytes(settings.text_to_bytes.unwrap_or_default()),
            names_output: settings.output_format.is_some(),
            when,
            for_each,
            topic,
            key,
            value,
            partition_by,
            timestamp,
            headers,
            set,
            replace,
            remove: settings.remove,
            watch: watch.into(),
        })
    }
}

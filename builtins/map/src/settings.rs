//! The config of `builtin:map`, compiled.

use std::cell::RefCell;

use serde::Deserialize;
use serde_json::{Map, Value};
use wasm_router_expression::{Cel, Expression, Gives, Role, Values};
use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::codec::{FieldWatch, Format, Part, Selector, Step, SubjectStrategy, Subjects, TextToBytes};
use wasm_router_sdk::{Config, Result, anyhow, bail, host};

use crate::output::{Output, OutputSettings};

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
    proto: Option<Proto>,
    output_format: Option<Format>,
    output_proto: Option<Proto>,
    subject_strategy: SubjectStrategy,
    record_name: Option<String>,
    key_format: Option<Format>,
    key_proto: Option<Proto>,
    output_key_format: Option<Format>,
    output_key_proto: Option<Proto>,
    key_subject_strategy: SubjectStrategy,
    key_record_name: Option<String>,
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
    pub output: Output,
    pub key_output: Output,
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
    /// The names in `set`, if all that is done to a JSON value is to set top-level fields.
    pub top_level_names: Option<Vec<String>>,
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

impl Settings {
    /// For the value, and for the key.
    fn outputs(&self) -> Result<(Output, Output)> {
        let text_to_bytes = self.text_to_bytes.unwrap_or_default();
        let value = OutputSettings {
            part: Part::Value,
            read_as: Some(self.format),
            proto: self.proto.as_ref(),
            output_format: self.output_format,
            output_proto: self.output_proto.as_ref(),
            subjects: Subjects { strategy: self.subject_strategy, record_name: self.record_name.clone() },
            text_to_bytes,
        };
        let value = value.into_output(self.format)?;
        let key = OutputSettings {
            part: Part::Key,
            read_as: self.key_format,
            proto: self.key_proto.as_ref(),
            output_format: self.output_key_format,
            output_proto: self.output_key_proto.as_ref(),
            subjects: Subjects { strategy: self.key_subject_strategy, record_name: self.key_record_name.clone() },
            text_to_bytes,
        };
        // A key with no format of its own takes the value's, if that needs no schema or is Avro.
        let like_value = Some(value.codec.format()).filter(|format| !format.has_schemas() || *format == Format::Avro);
        let key = key.into_output(like_value.unwrap_or(Format::Json))?;
        let has_bytes = |output: &Output| output.codec.uses_registry() || output.codec.format() == Format::Protobuf;
        if self.text_to_bytes.is_some() && !has_bytes(&value) && !has_bytes(&key) {
            bail!(
                "text_to_bytes: only Avro and Protobuf have schemas that say which fields are bytes\nhelp: remove it"
            );
        }
        if self.output_key_format.is_some()
            && self.key_format.is_none()
            && self.key.is_none()
            && self.partition_by.is_none()
        {
            bail!(
                "output_key_format: there is no key to write\nhelp: give `key`, or `key_format` to convert the record's own"
            );
        }
        Ok((value, key))
    }
}

fn top_level_names(set: &[(Selector, Rule)]) -> Option<Vec<String>> {
    let name = |(selector, _): &(Selector, Rule)| match selector.steps() {
        [Step::Named { name, is_optional: false }] => Some(name.clone()),
        _ => None,
    };
    set.iter().map(name).collect()
}

impl Mapping {
    pub fn compile(config: &Config) -> Result<Self> {
        let settings: Settings = config.parse()?;
        let values = Values::configured(
            settings.format,
            settings.proto.as_ref(),
            settings.key_format,
            settings.key_proto.as_ref(),
        )?;
        let (output, key_output) = settings.outputs()?;
        let mut compiler = Compiler { cel: Cel::default(), values };
        let edits_fields = !settings.set.is_empty() || !settings.replace.is_empty() || !settings.remove.is_empty();
        // A new value takes the types of the fields that it replaces, whether or not it names them.
        let passes_types_on = settings.format.has_schemas() && output.codec.format().has_schemas();
        let needs_every_field =
            if settings.value.is_some() { passes_types_on } else { edits_fields || output.is_named };
        if needs_every_field {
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
        let only_sets = !set.is_empty() && value.is_none() && replace.is_empty() && settings.remove.is_empty();
        let stays_json = settings.format == Format::Json && !output.is_named;
        Ok(Self {
            top_level_names: top_level_names(&set).filter(|_| only_sets && stays_json),
            cel: compiler.cel,
            values: compiler.values,
            output,
            key_output,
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

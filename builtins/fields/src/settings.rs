//! The config of `builtin:fields`, under fluent-plugin-kafka's names.

use serde::Deserialize;
use serde_json::{Map, Value};
use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::codec::{Codec, FieldWatch, Format, Path, SubjectStrategy, Subjects};
use wasm_router_sdk::{Config, Error, Result, anyhow, bail, ensure, host};

use crate::time::TimeFormat;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub format: Format,
    pub proto: Option<Proto>,
    pub message_key: Option<String>,
    pub topic_key: Option<String>,
    pub default_topic: Option<String>,
    pub add_prefix: Option<String>,
    pub add_suffix: Option<String>,
    pub partition_key: Option<String>,
    pub default_partition: Option<u16>,
    pub partition_key_key: Option<String>,
    pub default_partition_key: Option<String>,
    pub message_key_key: Option<String>,
    pub default_message_key: Option<String>,
    pub fallback: Fallback,
    exclude_topic_key: bool,
    exclude_partition_key: bool,
    exclude_partition: bool,
    exclude_message_key: bool,
    exclude_fields: Vec<String>,
    headers: Map<String, Value>,
    headers_from_record: Map<String, Value>,
    pub time_source: TimeSource,
    record_time_key: Option<String>,
    pub time_format: TimeFormat,
    pub tag_key: Option<String>,
    pub time_key: Option<String>,
    pub output_format: Output,
    output_proto: Option<Proto>,
    subject_strategy: SubjectStrategy,
    record_name: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fallback {
    #[default]
    Partitioner,
    Any,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeSource {
    #[default]
    Kafka,
    Now,
    Record,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub enum Output {
    Whole(Format),
    Attribute(Path),
}

impl Default for Output {
    fn default() -> Self {
        Self::Whole(Format::Json)
    }
}

impl TryFrom<String> for Output {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        Ok(Self::Whole(match (name.as_str(), name.strip_prefix("attr:")) {
            ("json", _) => Format::Json,
            ("ltsv", _) => Format::Ltsv,
            ("msgpack", _) => Format::Msgpack,
            ("avro", _) => Format::Avro,
            ("registry", _) => Format::Registry,
            ("protobuf", _) => Format::Protobuf,
            ("connect", _) => Format::Connect,
            (_, Some(name)) if !name.is_empty() => return field(name).map(Self::Attribute),
            _ => bail!(
                "this is not one of its choices\nhelp: use `json`, `ltsv`, `msgpack`, `avro`, `registry`, `protobuf`, `connect` or `attr:FIELD`"
            ),
        }))
    }
}

/// As in Fluentd, a name is one top-level field, dots and all, unless it starts as a JSONPath does.
fn field(name: &str) -> Result<Path> {
    if name.starts_with("$.") || name.starts_with("$[") { name.parse() } else { Ok(Path::of_field(name)) }
}

/// The fields that the settings name.
pub struct Paths {
    pub topic: Path,
    pub partition: Path,
    pub partition_key: Path,
    pub message_key: Path,
    pub time: Path,
    pub excluded: Vec<Path>,
    /// What dotted names among those may also mean.
    pub nested: Vec<Path>,
    pub fixed_headers: Vec<(String, String)>,
    /// Each with the fields that it may mean, of which the first that is there wins.
    pub headers: Vec<(String, Vec<Path>)>,
}

impl Settings {
    pub fn read(config: &Config) -> Result<(Self, Paths)> {
        let settings: Self = config.parse()?;
        ensure!(
            settings.record_time_key.is_none() || settings.time_source == TimeSource::Record,
            "record_time_key: it is not used\nhelp: set `time_source: record`"
        );
        settings.default_topic.iter().for_each(|topic| host::declare_topic(topic));
        let paths = settings.paths()?;
        Ok((settings, paths))
    }

    /// A value that keeps its format is written as it was read.
    pub fn output(&self) -> Result<Codec> {
        let format = if let Output::Whole(format) = self.output_format { format } else { Format::Text };
        let subjects = Subjects { strategy: self.subject_strategy, record_name: self.record_name.clone() };
        let proto = self.output_proto.as_ref().or(self.proto.as_ref().filter(|_| format == self.format));
        let codec = Codec::new(format).with_subjects(subjects).with_proto("output_proto", proto)?;
        Ok(if self.converts() { codec.converting() } else { codec })
    }

    pub fn converts(&self) -> bool {
        self.output_proto.is_some() || !matches!(self.output_format, Output::Whole(format) if format == self.format)
    }

    /// For the fields that the config names itself. A dotted name can mean two, so it is left out.
    pub fn watch(&self, paths: &Paths) -> FieldWatch {
        let named = [
            (&self.topic_key, &paths.topic),
            (&self.partition_key, &paths.partition),
            (&self.partition_key_key, &paths.partition_key),
            (&self.message_key_key, &paths.message_key),
        ];
        let named = named.into_iter().filter(|(name, _)| name.is_some()).map(|(_, path)| path);
        let is_listed =
            |path: &&Path| ![&paths.topic, &paths.partition, &paths.partition_key, &paths.message_key].contains(path);
        let is_ambiguous = |path: &Path| paths.nested.iter().any(|nested| nested.to_string() == path.to_string());
        let excluded = paths.excluded.iter().filter(is_listed).filter(|path| !is_ambiguous(path));
        let headers = paths.headers.iter().filter_map(|(_, paths)| paths.first().filter(|_| paths.len() == 1));
        let mut watch = FieldWatch::default();
        for path in named.chain(excluded).chain(headers) {
            watch.add(path.selector().clone());
        }
        watch
    }

    fn paths(&self) -> Result<Paths> {
        let under = |key: &str, path: Result<Path>| path.map_err(|error| anyhow!("{key}: {error}"));
        let named = |key, given: &Option<String>, default| under(key, field(given.as_deref().unwrap_or(default)));
        let topic = named("topic_key", &self.topic_key, "topic")?;
        let partition = named("partition_key", &self.partition_key, "partition")?;
        let partition_key = named("partition_key_key", &self.partition_key_key, "partition_key")?;
        let message_key = named("message_key_key", &self.message_key_key, "message_key")?;

        let flagged = [
            (self.exclude_topic_key, &topic),
            (self.exclude_partition, &partition),
            (self.exclude_partition_key, &partition_key),
            (self.exclude_message_key, &message_key),
        ];
        let flagged = flagged.into_iter().filter(|(is_excluded, _)| *is_excluded).map(|(_, path)| Ok(path.clone()));
        let listed = self.exclude_fields.iter().flat_map(|list| list.split(',')).map(str::trim);
        let nested = listed.clone().filter(|name| !name.starts_with('$')).filter_map(|name| name.parse::<Path>().ok());
        let mut nested = nested.filter(|path| path.parts().len() > 1).collect();
        let mut excluded =
            flagged.chain(listed.map(|name| under("exclude_fields", field(name)))).collect::<Result<_>>()?;
        [&mut nested, &mut excluded].into_iter().for_each(Path::order_for_removal);

        let text = |key: String, value: &Value| match value {
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(anyhow!("{key}: expected text")),
        };
        let fixed_headers =
            self.headers.iter().map(|(name, value)| Ok((name.clone(), text(format!("headers.{name}"), value)?)));
        let headers = self.headers_from_record.iter().map(|(name, path)| {
            let key = format!("headers_from_record.{name}");
            let written = text(key.clone(), path)?;
            let mut paths = vec![under(&key, field(&written))?];
            paths.extend(written.parse().ok().filter(|nested| *nested != paths[0]));
            Ok((name.clone(), paths))
        });
        Ok(Paths {
            time: named("record_time_key", &self.record_time_key, "time")?,
            fixed_headers: fixed_headers.collect::<Result<_>>()?,
            headers: headers.collect::<Result<_>>()?,
            topic,
            partition,
            partition_key,
            message_key,
            excluded,
            nested,
        })
    }
}

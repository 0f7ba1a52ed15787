//! The config file's keys, as they are written. Their names are a promise to users.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU32};

use router_core::{
    Delivery, HeaderFilter, OmitValue, OnError, OutputTopic, PartitionSpec, Partitioner, Patterns, Reload, Topic,
    UnknownTopic,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::limits::{Limits, ModuleLimits};
use super::operating::{Admin, Telemetry};
use super::quantity::{Period, Start};
use super::security::{Sasl, SchemaRegistry, Tls};
use super::tables::TableSection;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct File {
    /// Where records come from; by default, stdin.
    pub input: InputSection,
    /// What `lookup` reads, by name.
    pub tables: BTreeMap<String, TableSection>,
    /// The chain, in order.
    pub modules: Vec<ModuleSection>,
    /// Where copies go; by default, stdout.
    pub output: OutputSection,
    /// More clusters, by name. A module sends to one as `NAME:TOPIC`.
    pub outputs: BTreeMap<String, KafkaOutputSection>,
    /// What to do with a record that fails; `dead_letter` if there is such a topic, else `stop`.
    pub on_error: Option<OnError>,
    pub dead_letter: Option<DeadLetterSection>,
    /// `exactly_once` commits copies, dead letters and offsets in one transaction.
    pub delivery: Delivery,
    /// The client that fetches and produces. `auto` is `batches`, unless a property or an old broker needs librdkafka.
    pub data_path: DataPath,
    /// A name that stays with this router. It gives static membership, and stable transactional ids.
    pub instance_id: Option<String>,
    /// Threads, each with its own consumer, producer and instances; 1.
    pub workers: Option<NonZeroU8>,
    /// How long a stop or a rebalance waits for what is in flight; 30s.
    pub drain_timeout: Option<Period>,
    pub reload: Reload,
    pub limits: Limits,
    pub schema_registry: Option<SchemaRegistry>,
    pub admin: Admin,
    pub telemetry: Telemetry,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct InputSection {
    pub kafka: Option<KafkaInputSection>,
    pub stdin: Option<Stream>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KafkaInputSection {
    /// HOST:PORT, as a list or separated by commas.
    pub brokers: Option<Vec<String>>,
    pub topics: Option<Vec<Topic>>,
    /// A regular expression that matches whole topic names.
    pub topic_pattern: Option<Patterns>,
    /// Reads just these, and joins no group.
    pub partitions: Option<Vec<PartitionSpec>>,
    /// The consumer group, which stores the offsets.
    pub group: Option<String>,
    /// Where a partition with no stored offset begins: earliest, latest or an RFC 3339 time.
    pub start: Start,
    /// What to do when a stored offset is no longer in its partition.
    pub out_of_range: OutOfRange,
    /// 1s, or 100ms under `exactly_once`.
    pub commit_interval: Option<Period>,
    /// A record is routed no sooner than its timestamp plus this.
    pub delay: Option<Period>,
    /// The most records that this router routes in a second.
    pub max_rate: Option<NonZeroU32>,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    /// librdkafka properties.
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutOfRange {
    #[default]
    Stop,
    Skip,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Stream {
    pub format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Lines,
    Records,
}

#[derive(Deserialize, JsonSchema)]
pub struct ModuleSection {
    /// The module's path, relative to this file; `oci://HOST/REPOSITORY:TAG`; or `builtin:` and `switch`, `map`, `ttl`, `rekey`, `fields`, `validate`, `debezium`, `stats`, `dedupe` or `rate_limit`.
    #[serde(rename = "use")]
    pub source: String,
    /// The module's digest. Any other content is refused.
    pub sha256: Option<String>,
    /// For logs, metrics and dead letters; by default, the file's stem.
    pub name: Option<String>,
    /// Reaches the module's `configure` as JSON.
    #[schemars(with = "Option<serde_json::Value>")]
    pub config: Option<Json>,
    pub on_error: Option<OnError>,
    #[serde(default)]
    pub limits: ModuleLimits,
}

/// Any value, as JSON text.
#[derive(Deserialize)]
pub struct Json(pub String);

#[derive(Default, Deserialize, JsonSchema)]
pub struct OutputSection {
    pub kafka: Option<KafkaOutputSection>,
    pub stdout: Option<Stream>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KafkaOutputSection {
    /// Without it, `output.kafka` uses the input's connection.
    pub brokers: Option<Vec<String>>,
    /// Where `keep` and `fallback` go. `{topic}` in it stands for the source's name.
    pub topic: Option<OutputTopic>,
    pub partitioner: Partitioner,
    /// With `preserve`, each batch keeps its source's codec.
    pub compression: Compression,
    /// Which headers leave, as regular expressions that match whole names.
    pub headers: HeaderFilter,
    /// Regular expressions that match whole topic names.
    pub allowed_topics: Option<Patterns>,
    /// Allows writing to a topic that the router reads.
    pub allow_loops: bool,
    /// What to do when a module names a topic that does not exist.
    pub unknown_topic: UnknownTopic,
    /// A topic that is created gets its source's own settings.
    pub copy_topic_config: bool,
    /// The registry of this cluster's readers.
    pub schema_registry: Option<SchemaRegistry>,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    /// librdkafka properties.
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    #[default]
    Lz4,
    Zstd,
    Preserve,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DataPath {
    #[default]
    Auto,
    Batches,
    Librdkafka,
}

#[derive(Deserialize, JsonSchema)]
pub struct DeadLetterSection {
    pub topic: Topic,
    /// Which side's cluster holds the topic.
    #[serde(default)]
    pub cluster: Side,
    /// When to write an empty value instead of the record's.
    #[serde(default)]
    pub omit_value: OmitValue,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[default]
    Input,
    Output,
}

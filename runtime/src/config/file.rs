//! The config file's keys, as they are written. Their names are a promise to users.

use std::collections::BTreeMap;
use std::num::NonZeroU8;

use serde::Deserialize;

use super::limits::{Limits, ModuleLimits};
use super::quantity::{Period, Start};
use crate::flow::{HeaderFilter, OmitValue, OnError, Partitioner, Patterns, Topic};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct File {
    pub input: InputSection,
    pub modules: Vec<ModuleSection>,
    pub output: OutputSection,
    pub on_error: Option<OnError>,
    pub dead_letter: Option<DeadLetterSection>,
    pub delivery: Delivery,
    pub workers: Option<NonZeroU8>,
    pub drain_timeout: Option<Period>,
    pub reload: Reload,
    pub limits: Limits,
    pub admin: Option<Admin>,
}

#[derive(Default, Deserialize)]
pub struct InputSection {
    pub kafka: Option<KafkaInputSection>,
    pub stdin: Option<Stream>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct KafkaInputSection {
    pub brokers: Option<Vec<String>>,
    pub topics: Option<Vec<Topic>>,
    pub topic_pattern: Option<Patterns>,
    pub partitions: Option<Vec<PartitionSpec>>,
    pub group: Option<String>,
    pub start: Start,
    pub out_of_range: OutOfRange,
    pub commit_interval: Option<Period>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct PartitionSpec {
    pub topic: Topic,
    pub partition: i32,
    pub offset: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutOfRange {
    #[default]
    Stop,
    Skip,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Stream {
    pub format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// One value on each line
    #[default]
    Lines,
    /// JSON objects with topic, partition, offset, timestamp, key, value and headers
    Records,
}

#[derive(Deserialize)]
pub struct ModuleSection {
    #[serde(rename = "use")]
    pub source: String,
    pub name: Option<String>,
    pub config: Option<Json>,
    pub on_error: Option<OnError>,
    #[serde(default)]
    pub limits: ModuleLimits,
}

/// Any value, as JSON text.
#[derive(Deserialize)]
pub struct Json(pub String);

#[derive(Default, Deserialize)]
pub struct OutputSection {
    pub kafka: Option<KafkaOutputSection>,
    pub stdout: Option<Stream>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct KafkaOutputSection {
    pub brokers: Option<Vec<String>>,
    pub topic: Option<Topic>,
    pub partitioner: Partitioner,
    pub compression: Compression,
    pub headers: HeaderFilter,
    pub allowed_topics: Option<Patterns>,
    pub allow_loops: bool,
    pub unknown_topic: UnknownTopic,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Gzip,
    Snappy,
    #[default]
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnknownTopic {
    #[default]
    Fail,
    Fallback,
    Create,
}

#[derive(Deserialize)]
pub struct DeadLetterSection {
    pub topic: Topic,
    #[serde(default)]
    pub cluster: Cluster,
    #[serde(default)]
    pub omit_value: OmitValue,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cluster {
    #[default]
    Input,
    Output,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    #[default]
    AtLeastOnce,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct Reload {
    pub watch: bool,
    pub probation: u64,
}

impl Default for Reload {
    fn default() -> Self {
        Self { watch: true, probation: 1000 }
    }
}

#[derive(Deserialize)]
pub struct Admin {
    pub listen: String,
}

//! A run as the rest of the router sees it: every default filled in, every contradiction ruled out.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use router_core::{
    Cluster, DeadLetter, Delivery, OnError, OutputTopic, Problem, Reload, Routing, Selection, TopicPartition,
};

use super::file::{Compression, DataPath, Format, OutOfRange};
use super::limits::Limits;
use super::modules::ModuleSpec;
use super::operating::{Admin, Otlp};
use super::quantity::{Start, Time};
use super::security::{Sasl, SchemaRegistry, Tls};
use super::tables::TableSpec;

#[derive(Clone, Debug)]
pub struct Job {
    pub input: Input,
    pub tables: Vec<TableSpec>,
    pub modules: Vec<ModuleSpec>,
    /// That of the tables that are topics. It is `None` if there are none, and in a test.
    pub table_connection: Option<Connection>,
    pub output: Output,
    pub routing: Routing,
    pub on_error: OnError,
    pub dead_letter: Option<DeadLetter>,
    pub delivery: Delivery,
    pub data_path: DataPath,
    pub workers: usize,
    pub drain_timeout: Duration,
    pub reload: Reload,
    pub limits: Limits,
    pub schema_registry: Option<SchemaRegistry>,
    /// By `Cluster::output_index`.
    pub output_registries: Vec<Option<SchemaRegistry>>,
    pub admin: Admin,
    pub otlp: Option<Otlp>,
    /// That of the config file's bytes.
    pub config_digest: Option<String>,
    /// In a replay of dead letters, whose input is their topic: the job's own input.
    pub replayed: Option<Box<KafkaInput>>,
    /// Those that `${file:PATH}` names.
    pub included_files: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Stdin(Format),
    Kafka(Box<KafkaInput>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct KafkaInput {
    pub connection: Connection,
    pub selection: Selection,
    /// Where offsets are stored. Without one, nothing is joined or committed.
    pub group: Option<String>,
    pub instance_id: Option<String>,
    pub start: Start,
    pub end: Option<End>,
    pub out_of_range: OutOfRange,
    pub commit_interval: Duration,
    pub delay: Option<Duration>,
    pub max_rate: Option<NonZeroU32>,
    /// It is one of a folder's, of which most are idle most of the time.
    pub is_one_of_many: bool,
    /// What is committed beside the offsets of these partitions.
    pub offset_metadata: BTreeMap<TopicPartition, String>,
}

impl KafkaInput {
    /// Reads from the beginning, with no group.
    pub fn plain(connection: &Connection, selection: Selection) -> Self {
        Self {
            connection: connection.clone(),
            selection,
            group: None,
            instance_id: None,
            start: Start::Earliest,
            end: None,
            out_of_range: OutOfRange::Skip,
            commit_interval: Duration::ZERO,
            delay: None,
            max_rate: None,
            is_one_of_many: false,
            offset_metadata: BTreeMap::new(),
        }
    }

    /// How long a broker may hold a fetch while no records come. A partition that is new waits for that one's answer.
    pub fn idle_wait(&self) -> Duration {
        Duration::from_secs(if self.is_one_of_many { 3 } else { 1 })
    }

    pub fn joins_group(&self) -> bool {
        self.group.is_some() && !matches!(self.selection, Selection::Partitions(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The end offsets that are seen at start.
    Current,
    At(Time),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    /// Comma-separated.
    pub brokers: String,
    pub tls: Option<Arc<Tls>>,
    pub sasl: Option<Arc<Sasl>>,
    /// Later ones win. Each client takes those that it knows.
    pub properties: Vec<Property>,
    /// The demo's cluster, which makes a topic when it is first named.
    pub embedded: bool,
}

impl Connection {
    /// Whether the two name a broker in common. Other addresses may still lead to one cluster.
    pub fn shares_broker(&self, other: &Self) -> bool {
        self.brokers.split(',').any(|own| other.brokers.split(',').any(|theirs| own.eq_ignore_ascii_case(theirs)))
    }

    /// The brokers', and the identity provider's.
    pub fn tls_sections(&self) -> impl Iterator<Item = &Tls> {
        self.tls.as_deref().into_iter().chain(self.sasl.iter().flat_map(|sasl| &sasl.oidc).flat_map(|oidc| &oidc.tls))
    }
}

#[derive(Clone)]
pub struct Property {
    pub name: String,
    pub value: String,
    pub place: Option<String>,
}

impl PartialEq for Property {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.value) == (&other.name, &other.value)
    }
}

/// Without the value, which may be a secret.
impl fmt::Debug for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Stdout(Format),
    /// By `Cluster::output_index`, so the first is `output.kafka`, and the rest are `outputs`.
    Kafka(Vec<KafkaOutput>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct KafkaOutput {
    pub connection: Connection,
    pub compression: Compression,
    pub copies_topic_config: bool,
}

impl Job {
    pub fn kafka_input(&self) -> Option<&KafkaInput> {
        match &self.input {
            Input::Kafka(input) => Some(input),
            Input::Stdin(_) => None,
        }
    }

    /// Where its records were first read.
    pub fn source(&self) -> Option<&KafkaInput> {
        self.replayed.as_deref().or(self.kafka_input())
    }

    /// `None` if it has no dead-letter topic, or prints its dead letters.
    pub fn dead_letter_connection(&self) -> Option<&Connection> {
        self.connections()[usize::from(self.dead_letter.as_ref()?.cluster != Cluster::Input)]
    }

    /// Each with its rules. There are none if the output is stdout.
    pub fn kafka_outputs(&self) -> impl Iterator<Item = (Cluster, &Routing, &KafkaOutput)> {
        let outputs = if let Output::Kafka(outputs) = &self.output { &outputs[..] } else { &[] };
        self.routing.outputs().zip(outputs).map(|((cluster, rules), output)| (cluster, rules, output))
    }

    /// For each output, its registry unless the job's serves it as it is.
    pub fn separate_registries(&self) -> impl Iterator<Item = Option<&SchemaRegistry>> {
        let is_jobs = |it: &SchemaRegistry| self.schema_registry.as_ref().is_some_and(|own| own.url == it.url);
        self.output_registries.iter().map(move |it| it.as_ref().filter(|it| !it.copy.is_empty() || !is_jobs(it)))
    }

    pub fn has_registry(&self) -> bool {
        self.schema_registry.is_some() || self.output_registries.iter().any(Option::is_some)
    }

    /// What is wrong with the topics that the config itself names, each with its key.
    pub fn refused_destinations(&self) -> Vec<(String, Problem)> {
        let of_outputs =
            self.routing.outputs().map(|(_, output)| (output.key() + ".topic", self.refused_topic(output)));
        let dead_letter = self.dead_letter.as_ref().and_then(|dead_letter| {
            let sources = match dead_letter.cluster {
                Cluster::Input => self.source().map(|input| &input.selection),
                Cluster::Output | Cluster::Named(_) => self.routing.sources.as_ref(),
            };
            // A mirror has `allow_loops` only because two clusters share an id.
            let allow_loops = self.routing.allow_loops && !matches!(self.routing.topic, Some(OutputTopic::Template(_)));
            Routing { allow_loops, ..Routing::default() }.check_loop(sources?, &dead_letter.topic).err()
        });
        let all = of_outputs.chain([("dead_letter.topic".to_owned(), dead_letter)]);
        all.filter_map(|(key, problem)| Some((key, problem?))).collect()
    }

    fn refused_topic(&self, output: &Routing) -> Option<Problem> {
        let sources = match output.topic.as_ref()? {
            OutputTopic::Fixed(topic) => vec![topic.clone()],
            OutputTopic::Template(template)
                if template == OutputTopic::SOURCE && output.sources.is_some() && !output.allow_loops =>
            {
                let key = output.key();
                let help = format!(
                    "give `{key}.brokers` of another cluster, or a prefix as in `copy.{{topic}}`; if two clusters share an id, set `{key}.allow_loops: true`"
                );
                let message =
                    "`{topic}` on the input's own cluster would write each record to its own topic, in a loop";
                return Some(Problem::invalid(message).help(help));
            }
            OutputTopic::Template(_) => self.source()?.selection.topics(),
        };
        sources.iter().find_map(|source| self.routing.check(&*output.topic_for(source)?).err())
    }

    /// The connections of its input and of `output.kafka`.
    pub fn connections(&self) -> [Option<&Connection>; 2] {
        let output = self.kafka_outputs().next().map(|(.., output)| &output.connection);
        [self.kafka_input().map(|input| &input.connection), output]
    }

    /// All that it says of one output.
    fn output_at(&self, index: usize) -> impl PartialEq + '_ {
        let rules = self.routing.outputs().nth(index).map(|(_, rules)| Routing { named: Vec::new(), ..rules.clone() });
        let end = match &self.output {
            Output::Stdout(format) => Err(Some(format).filter(|_| index == 0)),
            Output::Kafka(outputs) => Ok(outputs.get(index)),
        };
        (rules, end, self.output_registries.get(index))
    }

    /// The sections that differ, other than `modules`. Only a restart applies them.
    pub fn fixed_sections_changed_in(&self, new: &Self) -> Vec<&'static str> {
        let sections = [
            ("input", self.input != new.input),
            ("tables", self.tables != new.tables),
            ("output", self.output_at(0) != new.output_at(0)),
            ("outputs", (1..=Cluster::MOST_NAMED).any(|index| self.output_at(index) != new.output_at(index))),
            ("on_error", self.on_error != new.on_error),
            ("dead_letter", self.dead_letter != new.dead_letter),
            ("delivery", self.delivery != new.delivery),
            ("data_path", self.data_path != new.data_path),
            ("workers", self.workers != new.workers),
            ("drain_timeout", self.drain_timeout != new.drain_timeout),
            ("reload", self.reload != new.reload),
            ("limits", self.limits != new.limits),
            ("schema_registry", self.schema_registry != new.schema_registry),
            ("admin", self.admin != new.admin),
            ("telemetry", self.otlp != new.otlp),
        ];
        sections.into_iter().filter_map(|(name, changed)| changed.then_some(name)).collect()
    }
}

//! Resolves the two ends of a job: what it reads, in which group, and where it writes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use router_core::{Delivery, OutputTopic, PartitionSpec, Selection};

use super::Start;
use super::file::{File, Format, KafkaInputSection, KafkaOutputSection};
use super::job::{Connection, End, Input, KafkaInput, Output, Property};
use super::node::{Node, Value};
use super::resolve::Resolver;
use super::security::{Sasl, Tls};

/// What one side says about its connection. An output without brokers lays its own over the input's.
struct Layer<'a> {
    /// That of its section.
    key: &'a str,
    tls: Option<&'a Tls>,
    sasl: Option<&'a Sasl>,
    properties: &'a BTreeMap<String, String>,
}

impl KafkaInputSection {
    fn layer(&self) -> Layer<'_> {
        Layer { key: "input.kafka", tls: self.tls.as_ref(), sasl: self.sasl.as_ref(), properties: &self.properties }
    }
}

impl KafkaOutputSection {
    fn layer<'a>(&'a self, key: &'a str) -> Layer<'a> {
        Layer { key, tls: self.tls.as_ref(), sasl: self.sasl.as_ref(), properties: &self.properties }
    }
}

/// The two keys that lead to each section with a connection.
pub fn kafka_sections(root: &Node) -> Vec<(&'static str, String)> {
    let named = match root.get(&["outputs"]) {
        Some(Node { value: Value::Map(entries), .. }) => &entries[..],
        _ => &[],
    };
    let ends = ["input", "output"].map(|side| (side, "kafka".to_owned()));
    ends.into_iter().chain(named.iter().map(|entry| ("outputs", entry.key.clone()))).collect()
}

impl Resolver<'_> {
    pub fn ends(&self, file: &File) -> (Input, Output) {
        let (input, output) = (file.input.kafka.as_ref(), file.output.kafka.as_ref());
        if input.is_some() && file.input.stdin.is_some() {
            self.report("input.stdin", "`input` has both `kafka` and `stdin`", "keep one of them");
        }
        if output.is_some() && file.output.stdout.is_some() {
            self.report("output.stdout", "`output` has both `kafka` and `stdout`", "keep one of them");
        }

        // `--partitioner` and `--brokers` alone do not ask for Kafka.
        let asks_for_kafka = output.is_some_and(|output| output.topic.is_some())
            || self.root.get(&["output", "kafka"]).is_some_and(|node| !node.place.starts_with("--"))
            || input.is_some_and(|input| input.group.is_some())
            || !file.outputs.is_empty();
        let stdout = self.invocation.output_format.or(file.output.stdout.as_ref().map(|stream| stream.format));
        let stdout = stdout.or((!asks_for_kafka).then_some(Format::Lines));

        let job_input = match (input, self.invocation.input_format) {
            (Some(section), None) => {
                let mut input = self.kafka_input(file, section, stdout.is_some());
                // The file's group belongs to its real job, which would never see what a look commits.
                let is_from_file =
                    self.root.place_of(&["input", "kafka", "group"]).is_some_and(|place| !place.starts_with("--"));
                if self.invocation.output_format.is_some() && file.output.stdout.is_none() && is_from_file {
                    input.group = None;
                }
                Input::Kafka(Box::new(input))
            }
            (_, format) => {
                Input::Stdin(format.or(file.input.stdin.as_ref().map(|stream| stream.format)).unwrap_or_default())
            }
        };
        let job_output = match stdout {
            Some(format) => Output::Stdout(format),
            None => Output::Kafka(self.kafka_outputs(file, self.output_connection(input, output))),
        };
        (job_input, job_output)
    }

    fn kafka_input(&self, file: &File, section: &KafkaInputSection, to_stdout: bool) -> KafkaInput {
        let output = file.output.kafka.as_ref();
        let interval = Duration::from_millis(if file.delivery == Delivery::ExactlyOnce { 100 } else { 1000 });
        let (selection, end) = (self.selection(section), self.invocation.end);
        if matches!((section.start, end), (Start::At(start), Some(End::At(end))) if start >= end) {
            self.report("input.kafka.start", "the start is not before `--end`", "give an earlier start");
        }
        let is_look_or_replay = to_stdout || matches!(end, Some(End::At(_))) || matches!(section.start, Start::At(_));
        // Two mirrors of one topic would share a group that named no cluster.
        let is_elsewhere = output.is_some_and(|output| output.brokers.is_some());
        let names_one_job = |to: &OutputTopic| file.outputs.is_empty() && (to.fixed().is_some() || !is_elsewhere);
        let group = match (&section.group, &selection, output.and_then(|output| output.topic.as_ref())) {
            (Some(group), ..) => Some(group.clone()),
            (None, Some(Selection::Partitions(_)) | None, _) => None,
            _ if is_look_or_replay || self.is_spoilt("output.kafka.topic") => None,
            (None, Some(Selection::Topics(topics)), Some(to)) if topics.len() == 1 && names_one_job(to) => {
                let to = to.for_source(&topics[0]).map_or_else(|| to.to_string(), |to| to.to_string());
                Some(format!("wasm-router.{}.{to}", topics[0]))
            }
            _ => {
                let message = "this job needs a consumer group, which remembers how far it has read";
                self.report("input.kafka.group", message, "name one with `--group` or `input.kafka.group`");
                None
            }
        };
        if section
            .group
            .as_ref()
            .is_some_and(|group| !(1..=255).contains(&group.len()) || group.contains(char::is_control))
        {
            self.report(
                "input.kafka.group",
                "this is not a group's name",
                "use 1 to 255 characters, and no control characters",
            );
        }
        KafkaInput {
            connection: self.input_connection(section),
            commit_interval: section.commit_interval.map_or(interval, |period| period.0),
            delay: section.delay.map(|period| period.0),
            max_rate: section.max_rate,
            instance_id: file.instance_id.clone(),
            start: section.start,
            out_of_range: section.out_of_range,
            selection: selection.unwrap_or(Selection::Topics(Vec::new())),
            is_one_of_many: false,
            offset_metadata: BTreeMap::new(),
            group,
            end,
        }
    }

    fn selection(&self, section: &KafkaInputSection) -> Option<Selection> {
        let (message, help) = match (&section.topics, &section.topic_pattern, &section.partitions) {
            (Some(topics), None, None) if !topics.is_empty() => {
                let mut seen = HashSet::new();
                return Some(Selection::Topics(topics.iter().filter(|topic| seen.insert(*topic)).cloned().collect()));
            }
            (None, Some(pattern), None) => return Some(Selection::Pattern(pattern.clone())),
            (None, None, Some(partitions)) if !partitions.is_empty() => {
                self.check_partitions(partitions);
                return Some(Selection::Partitions(partitions.clone()));
            }
            (Some(_), Some(_), _) | (Some(_), _, Some(_)) | (_, Some(_), Some(_)) => {
                ("`topics`, `topic_pattern` and `partitions` exclude each other", "keep one of them")
            }
            _ => (
                "the Kafka input has no topic to read",
                "give `--from TOPIC`, or `topics`, `topic_pattern` or `partitions` under `input.kafka`",
            ),
        };
        self.report("input.kafka", message, help);
        None
    }

    fn check_partitions(&self, partitions: &[PartitionSpec]) {
        let mut seen = HashSet::new();
        for (key, spec) in self.item_keys("input.kafka.partitions").iter().zip(partitions) {
            if spec.partition < 0 || spec.offset.is_some_and(|offset| offset < 0) {
                self.report(
                    key,
                    "a partition or an offset is negative",
                    "count from 0, and leave `offset` out to use `start`",
                );
            } else if !seen.insert((&spec.topic, spec.partition)) {
                self.report(
                    key,
                    &format!("`{}` partition {} is listed twice", spec.topic, spec.partition),
                    "remove one",
                );
            }
        }
    }

    pub fn input_connection(&self, section: &KafkaInputSection) -> Connection {
        self.connection("input", section.brokers.as_deref(), &[section.layer()])
    }

    fn output_connection(&self, input: Option<&KafkaInputSection>, output: Option<&KafkaOutputSection>) -> Connection {
        let own_brokers = output.and_then(|output| output.brokers.as_deref());
        let inherited = input.filter(|_| own_brokers.is_none());
        let layers = [inherited.map(KafkaInputSection::layer), output.map(|it| it.layer("output.kafka"))];
        let layers: Vec<_> = layers.into_iter().flatten().collect();
        match inherited {
            Some(input) => self.connection("input", input.brokers.as_deref(), &layers),
            None if self.is_spoilt("input.kafka") => self.connection("input", own_brokers, &layers),
            None => self.connection("output", own_brokers, &layers),
        }
    }

    /// It has nothing of the input's, and nothing from `-X`, which may be another cluster's password.
    pub fn named_connection(&self, key: &str, section: &KafkaOutputSection) -> Connection {
        let missing =
            ("this output has no brokers", "give `brokers`, which a named output does not take from the input");
        self.layered(key, missing, section.brokers.as_deref(), &[section.layer(key)])
    }

    fn connection(&self, side: &str, brokers: Option<&[String]>, layers: &[Layer<'_>]) -> Connection {
        let message = format!("the Kafka {side} has no brokers");
        let help = format!("give `--brokers HOST:PORT`, or `{side}.kafka.brokers`");
        let mut connection = self.layered(&format!("{side}.kafka"), (&message, &help), brokers, layers);
        connection.properties.extend(self.invocation.properties.iter().map(|(name, value)| Property {
            name: name.clone(),
            value: value.clone(),
            place: Some("-X".to_owned()),
        }));
        connection
    }

    /// `section` is the key of the one that should have the brokers.
    fn layered(
        &self,
        section: &str,
        (if_missing, help): (&str, &str),
        brokers: Option<&[String]>,
        layers: &[Layer<'_>],
    ) -> Connection {
        let key = format!("{section}.brokers");
        let brokers = brokers.unwrap_or_default().iter().flat_map(|list| list.split(',')).map(str::trim);
        let brokers: Vec<_> = brokers.filter(|broker| !broker.is_empty()).collect();
        if brokers.is_empty() {
            self.report(&key, if_missing, help);
        }
        // An address is logged, so one that could hold a password is refused unseen.
        if brokers.iter().any(|broker| broker.contains(|c: char| c == '@' || c.is_whitespace() || c.is_control())) {
            self.report(&key, "a broker's address has a space or an `@`", help);
        }

        let properties = layers.iter().flat_map(|Layer { key, properties, .. }| {
            properties.iter().map(|(name, value)| {
                let path: Vec<_> = key.split('.').chain(["properties", name]).collect();
                Property { name: name.clone(), value: value.clone(), place: self.root.place_of(&path) }
            })
        });
        let tls = layers.iter().rev().find_map(|layer| self.tls(layer.key, layer.tls)).map(Arc::new);
        let sasl = layers.iter().rev().find_map(|layer| self.sasl(layer.key, layer.sasl)).map(Arc::new);
        Connection { brokers: brokers.join(","), tls, sasl, properties: properties.collect(), embedded: false }
    }
}

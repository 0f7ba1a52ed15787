//! Resolves what each output has for itself: its connection, its rules and its registry.

use router_core::{Cluster, Delivery, OutputTopic, Routing, UnknownTopic, is_output_name};

use super::ends::kafka_sections;
use super::file::{File, KafkaOutputSection};
use super::job::{Connection, Input, Job, KafkaOutput, Output};
use super::node::{Node, Value};
use super::resolve::Resolver;
use super::security::SchemaRegistry;

/// To YAML, `topic: {topic}` is a map.
pub fn quote_bare_templates(root: &mut Node) {
    for (side, name) in &kafka_sections(root) {
        if let Some(Node { value: Value::Map(entries), place }) = root.get(&[side, name, "topic"])
            && matches!(&entries[..], [only] if only.key == "topic" && only.node.is_null())
        {
            root.set(&[side, name, "topic"], Node::new(Value::Text(OutputTopic::SOURCE.to_owned()), place));
        }
    }
}

fn key_of(name: Option<&String>) -> String {
    Routing { name: name.cloned(), ..Routing::default() }.key()
}

impl File {
    /// In the order of `Cluster::output_index`.
    fn output_sections<'a>(
        &'a self,
        absent: &'a KafkaOutputSection,
    ) -> impl Iterator<Item = (Option<&'a String>, &'a KafkaOutputSection)> {
        let named = self.outputs.iter().take(Cluster::MOST_NAMED).map(|(name, section)| (Some(name), section));
        [(None, self.output.kafka.as_ref().unwrap_or(absent))].into_iter().chain(named)
    }
}

impl Resolver<'_> {
    /// `connection` is that of `output.kafka`.
    pub fn kafka_outputs(&self, file: &File, connection: Connection) -> Vec<KafkaOutput> {
        let output = |(name, section): (Option<&String>, &KafkaOutputSection)| KafkaOutput {
            connection: name.map_or_else(|| connection.clone(), |_| self.named_connection(&key_of(name), section)),
            compression: section.compression,
            copies_topic_config: section.copy_topic_config,
        };
        file.output_sections(&KafkaOutputSection::default()).map(output).collect()
    }

    pub fn output_registries(&self, file: &File) -> Vec<Option<SchemaRegistry>> {
        let registry = |(name, section): (Option<&String>, &KafkaOutputSection)| {
            let key = format!("{}.schema_registry", key_of(name));
            section.schema_registry.clone().map(|section| self.schema_registry(&key, section))
        };
        file.output_sections(&KafkaOutputSection::default()).map(registry).collect()
    }

    pub fn routing(&self, file: &File, input: &Input, output: &Output) -> Routing {
        let rules = |(index, (name, section)): (usize, (Option<&String>, &KafkaOutputSection))| {
            let sources = match (input, output) {
                (Input::Kafka(input), Output::Kafka(outputs))
                    if input.connection.brokers == outputs[index].connection.brokers =>
                {
                    Some(input.selection.clone()).filter(|_| !self.is_spoilt(&format!("{}.brokers", key_of(name))))
                }
                _ => None,
            };
            Routing {
                name: name.cloned(),
                topic: section.topic.clone(),
                needs_topic: matches!(output, Output::Kafka(_)),
                partitioner: section.partitioner,
                headers: section.headers.clone(),
                allowed_topics: section.allowed_topics.clone(),
                allow_loops: section.allow_loops,
                unknown_topic: section.unknown_topic,
                sources,
                named: Vec::new(),
            }
        };
        let mut all: Vec<_> = file.output_sections(&KafkaOutputSection::default()).enumerate().map(rules).collect();
        if file.outputs.len() > Cluster::MOST_NAMED {
            let message = format!("there are {} outputs, and {} are allowed", file.outputs.len(), Cluster::MOST_NAMED);
            self.report("outputs", &message, "divide them among several jobs");
        }
        Routing { named: all.split_off(1), ..all.remove(0) }
    }

    pub fn check_outputs(&self, job: &Job) {
        if job.schema_registry.as_ref().is_some_and(|registry| !registry.copy.is_empty()) {
            let message = "`copy` is for the registry that schemas are copied to";
            self.report("schema_registry.copy", message, "move it to `output.kafka.schema_registry`");
        }
        if !job.routing.named.is_empty() && job.delivery == Delivery::ExactlyOnce {
            let message = "`exactly_once` cannot have `outputs`, because a transaction stays within one cluster";
            self.report("delivery", message, "use `at_least_once`");
        }
        for ((_, output), registry) in job.routing.outputs().zip(&job.output_registries) {
            self.check_output(output);
            let copies = registry.as_ref().is_some_and(|registry| !registry.copy.is_empty());
            if copies && job.schema_registry.is_none() && !self.is_spoilt("schema_registry") {
                let (key, help) = (output.key() + ".schema_registry.copy", "add `schema_registry` at the top level");
                self.report(&key, "there is no registry to copy the schemas from", help);
            }
        }
        for (output, kafka) in job.kafka_outputs().map(|(_, rules, kafka)| (rules, kafka)) {
            let (key, policy) = (output.key() + ".copy_topic_config", output.key() + ".unknown_topic");
            if kafka.copies_topic_config && output.unknown_topic != UnknownTopic::Create && !self.is_spoilt(&policy) {
                let message = "`copy_topic_config` is for the topics that the router creates, and it creates none";
                self.report(&key, message, &format!("set `{policy}: create`"));
            }
        }
    }

    fn check_output(&self, output: &Routing) {
        let (key, falls_back) = (output.key(), output.unknown_topic == UnknownTopic::Fallback);
        let (topic, policy) = (format!("{key}.topic"), format!("{key}.unknown_topic"));
        if falls_back && output.topic.is_none() && !self.is_spoilt(&topic) {
            let message = "`unknown_topic` is `fallback`, but there is no topic to fall back to";
            self.report(&policy, message, &format!("set `{topic}`"));
        }
        let Some(name) = &output.name else { return };
        if !is_output_name(name) || name == Routing::DEFAULT_NAME {
            let help = "use 1 to 32 letters, digits, `_` or `-`, other than `default`";
            self.report(&key, &format!("{name:?} cannot name an output"), help);
        } else if output.topic.is_some() && !falls_back && !self.is_spoilt(&policy) {
            let message = "a named output's `topic` is only where `unknown_topic: fallback` goes";
            self.report(&topic, message, &format!("remove it, and have a module send to `{name}:TOPIC`"));
        }
    }
}

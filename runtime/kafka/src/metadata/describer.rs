//! The thread that asks a cluster about topics, many in one request, and creates them when told to.

use std::collections::HashMap;
use std::sync::Weak;
use std::thread;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminOptions, ConfigResource, OwnedResourceSpecifier, ResourceSpecifier};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use router_core::{Creation, Effort, Problem, Topic, TopicMetadata};
use tracing::debug;

use super::ClusterMetadata;
use super::creator::{Creator, LazyAdmin};
use crate::client;
use crate::native::{self, TopicDescription};

pub(super) const TIMEOUT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(100);
/// How soon hashing follows partitions that were added.
const RECOUNT: Duration = Duration::from_secs(30);
const MOST_PER_REQUEST: usize = 1000;

/// A topic's partition count. The outer error is an outage, and the inner one is the cluster's answer.
type Count = Result<Result<u32, Problem>, String>;

#[derive(Default)]
pub struct Describer {
    /// Kept only while there are questions, because each has a thread and connections of its own.
    admin: LazyAdmin,
    source_admin: LazyAdmin,
}

impl Describer {
    pub fn run(metadata: &Weak<ClusterMetadata>) {
        let mut describer = Self::default();
        let (mut to_recount, mut recounted) = (Vec::<Topic>::new(), Instant::now());
        while let Some(metadata) = metadata.upgrade() {
            metadata.poll();
            let mut state = metadata.state.lock();
            if recounted.elapsed() > RECOUNT {
                let known = state.descriptions.iter().filter(|(_, description)| description.metadata.is_some());
                (to_recount, recounted) = (known.map(|(topic, _)| topic.clone()).collect(), Instant::now());
            }
            let mut questions = Vec::new();
            while questions.len() < MOST_PER_REQUEST
                && let Some(topic) = state.questions.pop_front()
            {
                let create = state.creations.remove(&topic).flatten();
                questions.push((topic, create));
            }
            if !questions.is_empty() {
                drop(state);
                describer.answer(&metadata, questions);
            } else if !to_recount.is_empty() {
                drop(state);
                recount(&metadata, &to_recount.split_off(to_recount.len().saturating_sub(MOST_PER_REQUEST)));
            } else if metadata.changed.wait_for(&mut state, describer.rest()).timed_out() {
                drop(state);
                describer = Self::default();
            }
        }
    }

    /// How long it waits for a question.
    fn rest(&self) -> Duration {
        Duration::from_secs(if self.admin.is_open() { 2 } else { 10 })
    }

    fn answer(&mut self, metadata: &ClusterMetadata, questions: Vec<(Topic, Option<Creation>)>) {
        let topics: Vec<_> = questions.iter().map(|(topic, _)| topic).collect();
        let counts = partition_counts(metadata, &topics);
        let (mut answers, mut outage) = (Vec::new(), None);
        for ((topic, create), mut count) in questions.into_iter().zip(counts) {
            let effort = Effort::of(create.as_ref());
            if let (Ok(Err(_)), Some(creation)) = (&count, &create) {
                count = self.create(metadata, &topic, creation);
            }
            if let (Ok(Ok(has)), Effort::GrowTo(needs)) = (&count, effort)
                && *has < needs
            {
                count = self.grow(metadata, &topic, *has, needs);
            }
            match count {
                Ok(count) => answers.push((topic, effort, count)),
                Err(why) => {
                    metadata.ask(&topic, create);
                    outage = Some(why);
                }
            }
        }
        let found: Vec<_> = answers.iter().filter(|(.., count)| count.is_ok()).map(|(topic, ..)| topic).collect();
        let configs = self.configs(metadata, &found);
        let with_config = |(topic, effort, count): (Topic, Effort, Result<u32, Problem>)| {
            let described = count.map(|partitions| with_settings(&topic, partitions, configs.get(topic.as_str())));
            (topic, effort, described)
        };
        metadata.publish(answers.into_iter().map(with_config).collect());
        if let Some(why) = outage {
            metadata.publish_outage(why);
            thread::sleep(RETRY);
        }
    }

    /// It leaves out the topics whose settings cannot be read.
    fn configs(&mut self, metadata: &ClusterMetadata, topics: &[&Topic]) -> HashMap<String, ConfigResource> {
        let mut configs = HashMap::new();
        if topics.is_empty() || !client::has_admin_api(metadata.client.client()) {
            return configs;
        }
        let Ok(admin) = self.admin.get(&metadata.connection) else { return configs };
        let resources: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic.as_str())).collect();
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        for config in block_on(admin.describe_configs(&resources, &options)).into_iter().flatten().flatten() {
            if let OwnedResourceSpecifier::Topic(name) = &config.specifier {
                configs.insert(name.clone(), config);
            }
        }
        configs
    }

    fn creator<'a>(&'a mut self, metadata: &'a ClusterMetadata) -> Creator<'a> {
        Creator { metadata, admin: &mut self.admin, source_admin: &mut self.source_admin }
    }

    fn grow(&mut self, metadata: &ClusterMetadata, topic: &Topic, has: u32, needs: u32) -> Count {
        if !self.creator(metadata).grow(topic, needs)? {
            return Ok(Ok(has));
        }
        match partition_counts(metadata, &[topic]).remove(0)? {
            Ok(count) if count < needs => Err(format!("the new partitions of `{topic}` are not ready yet")),
            count => Ok(count),
        }
    }

    fn create(&mut self, metadata: &ClusterMetadata, topic: &Topic, creation: &Creation) -> Count {
        if let Err(refusal) = self.creator(metadata).create(topic, creation)? {
            return Ok(Err(refusal));
        }
        // Brokers hear of a new topic a moment after the controller.
        match partition_counts(metadata, &[topic]).remove(0)? {
            Ok(count) => Ok(Ok(count)),
            Err(problem) if problem.help.is_some() => Ok(Err(problem)),
            Err(_) => Err(format!("the new topic `{topic}` is not ready yet")),
        }
    }
}

fn with_settings(topic: &Topic, partitions: u32, config: Option<&ConfigResource>) -> TopicMetadata {
    if config.is_none() {
        debug!("cannot read the settings of `{topic}`, so the broker will do all the checking");
    }
    let setting = |name| config?.get(name)?.value.as_deref();
    TopicMetadata {
        partitions,
        max_batch_bytes: setting("max.message.bytes").and_then(|bytes| bytes.parse().ok()),
        is_compacted: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
        overwrites_timestamps: setting("message.timestamp.type") == Some("LogAppendTime"),
    }
}

/// One for each topic, in order.
fn partition_counts(metadata: &ClusterMetadata, topics: &[&Topic]) -> Vec<Count> {
    let described = native::describe(metadata.client.client(), topics, TIMEOUT).unwrap_or_default();
    let mut outage = None;
    let count = |topic: &&Topic| match (described.get(*topic), &outage) {
        // The brokers would refuse each write for ever, which looks like an outage.
        (Some(Ok(TopicDescription { may_write: Some(false), .. })), _) => {
            count_of(topic, Err(Code::TopicAuthorizationFailed))
        }
        (Some(Ok(description)), _) => count_of(topic, Ok(description.partitions)),
        (Some(Err(code)), _) => count_of(topic, Err(*code)),
        (None, Some(why)) => Err(String::clone(why)),
        // Old brokers and the demo's do not describe topics, but every broker gives the metadata of one.
        (None, None) => fetch_count(metadata, topic).inspect_err(|why| outage = Some(why.clone())),
    };
    topics.iter().map(count).collect()
}

fn fetch_count(metadata: &ClusterMetadata, topic: &Topic) -> Count {
    let client = metadata.client.client();
    let fetched = client.fetch_metadata(Some(topic.as_str()), TIMEOUT).map_err(|error| {
        metadata.poll();
        client.context().explain(&error)
    })?;
    match fetched.topics().first() {
        Some(found) if let Some(code) = found.error() => count_of(topic, Err(code.into())),
        found => count_of(topic, Ok(found.map_or(0, |found| found.partitions().len()))),
    }
}

fn count_of(topic: &Topic, partitions: Result<usize, Code>) -> Count {
    match partitions {
        Ok(0) => Err(format!("the topic `{topic}` has no partitions yet")),
        Ok(count) => Ok(Ok(count as u32)),
        Err(code) => client::absence(topic, code).map(Err).ok_or_else(|| code.to_string()),
    }
}

fn recount(metadata: &ClusterMetadata, topics: &[Topic]) {
    for (topic, count) in topics.iter().zip(partition_counts(metadata, &topics.iter().collect::<Vec<_>>())) {
        let Some(known) = metadata.description(topic) else { continue };
        let known = known.metadata.filter(|_| known.absence.is_none()).map(|metadata| metadata.partitions);
        // A topic that is gone has no count, and is asked about too, so that it can make room under `limits.topics`.
        if count.is_ok_and(|count| count.ok() != known) {
            metadata.ask(topic, None);
        }
    }
}

//! Makes a destination topic like its source, and adds partitions to one that has too few.

use std::sync::Arc;
use std::thread;

use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigEntry, ConfigSource, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::error::RDKafkaErrorCode as Code;
use router_config::Connection;
use router_core::{Creation, Problem, Topic};
use tracing::{info, warn};

use super::ClusterMetadata;
use super::describer::TIMEOUT;
use crate::client::{self, Inbox};
use crate::properties;

/// The others belong to one cluster's brokers, as `min.insync.replicas` does, or would refuse or restamp an old record.
const PORTABLE: [&str; 6] = ["cleanup.", "compression.", "flush.", "index.", "retention.", "segment."];
const ALSO_PORTABLE: [&str; 7] = [
    "delete.retention.ms",
    "file.delete.delay.ms",
    "max.compaction.lag.ms",
    "max.message.bytes",
    "min.cleanable.dirty.ratio",
    "min.compaction.lag.ms",
    "preallocate",
];
const CLEANUP_POLICY: &str = "cleanup.policy";

/// Where the topics are that new ones are modelled on.
#[derive(Clone)]
pub struct SourceCluster {
    pub connection: Connection,
    pub copies_topic_config: bool,
}

/// An admin client that is made when it is first needed.
#[derive(Default)]
pub struct LazyAdmin(Option<Arc<AdminClient<Inbox>>>);

impl LazyAdmin {
    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    pub fn get(&mut self, connection: &Connection) -> Result<&AdminClient<Inbox>, String> {
        let make = || client::create(connection, &properties::for_questions(connection), Inbox::quiet());
        let admin = self.0.take().map_or_else(make, Ok).map_err(|problem| problem.message)?;
        Ok(self.0.insert(admin))
    }
}

pub struct Creator<'a> {
    pub metadata: &'a ClusterMetadata,
    pub admin: &'a mut LazyAdmin,
    pub source_admin: &'a mut LazyAdmin,
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT * 2)).operation_timeout(Some(TIMEOUT))
}

fn is_passing(code: Code) -> bool {
    matches!(code, Code::RequestTimedOut | Code::NotController | Code::ThrottlingQuotaExceeded)
}

impl Creator<'_> {
    /// The outer error is an outage, and the inner one is a cluster's answer.
    pub fn create(&mut self, topic: &Topic, creation: &Creation) -> Result<Result<(), Problem>, String> {
        let (shown, source) = (self.metadata.qualified(topic), creation.like.as_ref().map(|(source, _)| source));
        let copies = self.metadata.source.as_ref().is_some_and(|source| source.copies_topic_config);
        let of_source = match source.map(|source| (source, self.await_settings(source, copies))) {
            Some((_, Err(why))) if copies => return Err(format!("the input's cluster does not answer: {why}")),
            Some((source, Ok(settings))) if copies && settings.is_empty() => {
                let message =
                    format!("the topic `{topic}` cannot be created: the settings of `{source}` cannot be read");
                return Ok(Err(Problem::failed(message).help("allow the input's principal `DescribeConfigs` on it")));
            }
            read => read.and_then(|(_, settings)| settings.ok()).unwrap_or_default(),
        };
        let partitions = creation.like.as_ref().map_or(-1, |(_, count)| *count as i32);
        let mut new = NewTopic::new(topic.as_str(), partitions, TopicReplication::Fixed(-1));
        // The policy may be the default of the source's brokers, and without it the copy would lose its old keys.
        let own = of_source.iter().filter(|it| it.source == ConfigSource::DynamicTopic || it.name == CLEANUP_POLICY);
        let (portable, left_out): (Vec<_>, Vec<_>) = own.filter(|_| copies).partition(|it| is_portable(&it.name));
        new.config.extend(portable.iter().filter_map(|it| Some((it.name.as_str(), it.value.as_deref()?))));
        new.config.extend(copies.then_some(("message.timestamp.type", "CreateTime")));

        let created = block_on(self.admin.get(&self.metadata.connection)?.create_topics(&[new], &options()));
        match created.map_err(|error| error.to_string())?.pop() {
            Some(Ok(_)) => {}
            None | Some(Err((_, Code::TopicAlreadyExists))) => return Ok(Ok(())),
            Some(Err((_, code))) if is_passing(code) => return Err(code.to_string()),
            Some(Err((_, code))) => {
                let problem = Problem::failed(format!("the topic `{topic}` cannot be created: {code}"));
                return Ok(Err(problem.help("create it by hand, or allow this principal to")));
            }
        }
        info!("created the topic `{shown}`");
        let Some(source) = source else { return Ok(Ok(())) };
        if !left_out.is_empty() {
            let names: Vec<_> = left_out.iter().map(|it| it.name.as_str()).collect();
            info!("`{shown}` does not get these settings of `{source}`: {}", names.join(", "));
        }
        let compacts = |it: &ConfigEntry| it.name == CLEANUP_POLICY && it.value.iter().any(|it| it.contains("compact"));
        if !copies && of_source.iter().any(compacts) {
            warn!(
                "`{source}` is compacted, but `{shown}` has its cluster's defaults, which may delete old keys; give it `cleanup.policy=compact`, and set `copy_topic_config: true` for later topics"
            );
        }
        Ok(Ok(()))
    }

    /// Returns whether the topic will have that many. An error is an outage.
    pub fn grow(&mut self, topic: &Topic, partitions: u32) -> Result<bool, String> {
        let (shown, more) = (self.metadata.qualified(topic), NewPartitions::new(topic.as_str(), partitions as usize));
        let grown = block_on(self.admin.get(&self.metadata.connection)?.create_partitions(&[more], &options()));
        match grown.map_err(|error| error.to_string())?.pop() {
            Some(Ok(_)) => info!("`{shown}` now has {partitions} partitions, as its source has"),
            // Another router was first.
            None | Some(Err((_, Code::InvalidPartitions))) => {}
            Some(Err((_, code))) if is_passing(code) => return Err(code.to_string()),
            Some(Err((_, code))) => {
                warn!(
                    "cannot give `{shown}` {partitions} partitions: {code}; add them, or allow this principal `Alter`"
                );
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A broker that has yet to hear of a new topic gives the same answer as one whose ACLs hide its settings.
    fn await_settings(&mut self, source: &Topic, are_needed: bool) -> Result<Vec<ConfigEntry>, String> {
        const TRIES: u32 = 10;
        for _ in 1..if are_needed { TRIES } else { 1 } {
            match self.settings_of(source)? {
                none if none.is_empty() => thread::sleep(TIMEOUT / TRIES),
                settings => return Ok(settings),
            }
        }
        self.settings_of(source)
    }

    /// There are none if the ACLs hide them.
    fn settings_of(&mut self, source: &Topic) -> Result<Vec<ConfigEntry>, String> {
        let Some(cluster) = &self.metadata.source else { return Ok(Vec::new()) };
        let (admin, resource) =
            (self.source_admin.get(&cluster.connection)?, ResourceSpecifier::Topic(source.as_str()));
        let described =
            block_on(admin.describe_configs(&[resource], &AdminOptions::new().request_timeout(Some(TIMEOUT))));
        Ok(described.map_err(|error| error.to_string())?.into_iter().flatten().flat_map(|it| it.entries).collect())
    }
}

fn is_portable(setting: &str) -> bool {
    ALSO_PORTABLE.contains(&setting) || PORTABLE.iter().any(|prefix| setting.starts_with(prefix))
}

//! What a worker has been told about destination topics. It asks for more, and never waits for the answer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::{Cluster, Creation, Description, Effort, MetadataEvent, MetadataRequest, Problem, Topic, TopicMetadata};

/// An answer that is older than this is asked for again, when something depends on it.
pub const FRESH: Duration = Duration::from_secs(1);
/// A module can name any number of topics, so the answer about one that is not written to is kept only this long.
const UNUSED: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Entry {
    description: Option<Description>,
    /// `Some` while a question is out.
    asked: Option<Effort>,
    /// The config or a module named it ahead, so its absence is no record's fault.
    is_expected: bool,
    is_retained: bool,
}

#[derive(Default)]
struct ClusterMetadata {
    topics: BTreeMap<Topic, Entry>,
    outage: Option<String>,
}

#[derive(Default)]
pub struct Metadata {
    /// By `Cluster`.
    clusters: [ClusterMetadata; Cluster::COUNT],
    /// Changes whenever a description does.
    revision: u64,
    requests: Vec<MetadataRequest>,
}

impl Metadata {
    pub fn hear(&mut self, event: MetadataEvent) {
        match event {
            MetadataEvent::Described { cluster, topic, description } => {
                let entry = self.entry(cluster, &topic);
                // The answer to an earlier question does not end a creation.
                let is_there = description.absence.is_none();
                entry.asked.take_if(|asked| description.effort >= *asked || (*asked == Effort::Create && is_there));
                entry.description = Some(description);
                self.clusters[cluster.index()].outage = None;
                self.revision += 1;
            }
            MetadataEvent::Outage(cluster, why) => self.clusters[cluster.index()].outage = Some(why),
        }
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn description(&self, cluster: Cluster, topic: &Topic) -> Option<&Description> {
        self.clusters[cluster.index()].topics.get(topic)?.description.as_ref()
    }

    pub fn of(&self, cluster: Cluster, topic: &Topic) -> Option<TopicMetadata> {
        self.description(cluster, topic)?.metadata
    }

    pub fn absence(&self, cluster: Cluster, topic: &Topic) -> Option<&Problem> {
        self.description(cluster, topic)?.absence.as_ref()
    }

    /// Why the cluster leaves questions unanswered.
    pub fn outage(&self, cluster: Cluster) -> Option<&str> {
        self.clusters[cluster.index()].outage.as_deref()
    }

    pub fn expect(&mut self, cluster: Cluster, topic: &Topic) {
        self.entry(cluster, topic).is_expected = true;
    }

    pub fn is_expected(&self, cluster: Cluster, topic: &Topic) -> bool {
        self.clusters[cluster.index()].topics.get(topic).is_some_and(|entry| entry.is_expected)
    }

    pub fn is_asked(&self, cluster: Cluster, topic: &Topic) -> bool {
        self.clusters[cluster.index()].topics.get(topic).is_some_and(|entry| entry.asked.is_some())
    }

    pub fn retain(&mut self, cluster: Cluster, topic: &Topic) {
        self.entry(cluster, topic).is_retained = true;
        self.requests.push(MetadataRequest::Retain(cluster, topic.clone()));
    }

    /// After this, the topic is as if it had never been seen.
    pub fn forget(&mut self, cluster: Cluster, topic: &Topic) {
        self.clusters[cluster.index()].topics.remove(topic);
        self.requests.push(MetadataRequest::Forget(cluster, topic.clone()));
    }

    /// Asks about a topic, unless a fresh answer or the same question is there. Returns whether it asked.
    pub fn refresh(&mut self, cluster: Cluster, topic: &Topic, create: Option<Creation>, now: Instant) -> bool {
        let (entry, effort) = (self.entry(cluster, topic), Effort::of(create.as_ref()));
        let is_answered =
            entry.description.as_ref().is_some_and(|known| known.checked + FRESH >= now && known.effort >= effort);
        if is_answered || entry.asked >= Some(effort) {
            return false;
        }
        entry.asked = Some(effort);
        self.requests.push(MetadataRequest::Describe { cluster, topic: topic.clone(), create });
        true
    }

    pub fn evict_unused(&mut self, now: Instant) {
        for cluster in &mut self.clusters {
            cluster.topics.retain(|_, entry| {
                let is_recent = entry.description.as_ref().is_some_and(|known| known.checked + UNUSED > now);
                entry.is_expected || entry.is_retained || entry.asked.is_some() || is_recent
            });
        }
    }

    pub fn take_requests(&mut self) -> impl Iterator<Item = MetadataRequest> {
        self.requests.drain(..)
    }

    fn entry(&mut self, cluster: Cluster, topic: &Topic) -> &mut Entry {
        self.clusters[cluster.index()].topics.entry(topic.clone()).or_default()
    }
}

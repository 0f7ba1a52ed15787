//! The topics that a job is known to write to before any record says so: checked at start, and kept like their sources.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use router_config::Job;
use router_core::{
    Creation, Description, OutputTopic, Partitioner, Problem, Routing, Selection, Topic, TopicMetadata, UnknownTopic,
};
use router_kafka::{ClusterMetadata, InputTopics, PartitionCounts};
use tracing::warn;

/// Of the topics that feed a destination, the one that asks the most of it.
#[derive(Clone, PartialEq)]
struct Source {
    topic: Topic,
    partitions: u32,
    /// How many it takes to preserve those that are read.
    needs: u32,
}

/// Each destination, with its source if the input is Kafka.
type Plan = BTreeMap<Topic, Option<Source>>;

pub struct KnownDestinations<'a> {
    pub job: &'a Job,
    pub sources: Option<&'a Arc<InputTopics>>,
    /// By `Cluster::output_index`. There are none if the output is stdout.
    pub outputs: &'a [Arc<ClusterMetadata>],
}

impl KnownDestinations<'_> {
    /// At start. It also goes on creating and growing the outputs' own topics, as their sources come and grow.
    pub fn require<'t>(&self, declared: impl Iterator<Item = &'t Topic>) -> Result<(), Problem> {
        let (job, counts) = (self.job, self.counts());
        let own = own_topics(job, &counts);
        let limit = job.limits.topics.get() as usize;
        if own.len() > limit.max(self.outputs.len()) && !self.outputs.is_empty() {
            let message = format!("the job has {} destinations, and `limits.topics` is {limit}", own.len());
            return Err(Problem::invalid(message).help("raise the limit, or narrow the input"));
        }
        let mut plan = own.clone();
        let widest = widest(job, counts.iter());
        plan.extend(declared.map(|topic| (topic.clone(), widest.clone())));
        plan.keys().try_for_each(|topic| job.routing.check(topic))?;
        for ((cluster, rules), output) in job.routing.outputs().zip(self.outputs) {
            let topics: Vec<_> = plan.keys().filter(|topic| job.routing.output_of(topic).0 == cluster).collect();
            for (topic, found) in topics.iter().zip(output.check_all(&topics)) {
                let source = plan[*topic].as_ref();
                let must_fit = source.filter(|_| !grows_later(job, rules));
                let metadata = match found.filter(|it| it.absence.is_none()).and_then(|it| it.metadata) {
                    Some(metadata) if shortfall(rules, must_fit, metadata).is_none() => metadata,
                    _ => output.require(topic, creation(self.job, rules, source), &remedy(rules))?,
                };
                check_fit(rules, topic, must_fit, metadata)?;
            }
        }
        self.follow_sources(own);
        Ok(())
    }

    /// For a reload, which must not wait for a cluster that is down.
    pub fn admit<'t>(&self, declared: impl Iterator<Item = &'t Topic> + Clone) -> Result<(), Problem> {
        let routing = &self.job.routing;
        declared.clone().try_for_each(|topic| routing.check(topic))?;
        let source = widest(self.job, self.counts().iter());
        for ((cluster, rules), output) in routing.outputs().zip(self.outputs) {
            let fits =
                |known: Description| known.metadata.is_some_and(|it| shortfall(rules, source.as_ref(), it).is_none());
            let own = declared.clone().filter(|topic| routing.output_of(topic).0 == cluster);
            for topic in own.filter(|topic| output.outage().is_none() && !output.description(topic).is_some_and(fits)) {
                match output.check(
                    topic,
                    creation(self.job, rules, source.as_ref()).map(|it| Creation { grows: false, ..it }),
                    Duration::from_secs(1),
                ) {
                    Some(Description { metadata: Some(metadata), .. }) => {
                        check_fit(rules, topic, source.as_ref().filter(|_| !rules.grows_topics()), metadata)?;
                    }
                    Some(Description { absence: Some(problem), .. }) => {
                        return Err(Problem { help: problem.help.or(Some(remedy(rules))), ..problem });
                    }
                    _ => break,
                }
            }
        }
        Ok(())
    }

    fn counts(&self) -> PartitionCounts {
        self.sources.map(|topics| topics.partition_counts()).unwrap_or_default()
    }

    /// A record would see to the same, but an empty topic or partition has none.
    fn follow_sources(&self, mut done: Plan) {
        let (Some(sources), Some(output)) = (self.sources, self.outputs.first()) else { return };
        if self.job.routing.unknown_topic != UnknownTopic::Create {
            return;
        }
        let (job, output) = (self.job.clone(), Arc::clone(output));
        sources.follow(move |counts| {
            let mut plan = own_topics(&job, counts);
            plan.retain(|topic, _| topic.output().is_none() && job.routing.check(topic).is_ok());
            done.retain(|topic, _| plan.contains_key(topic));
            for (topic, source) in plan {
                let has_room = done.len() < job.limits.topics.get() as usize;
                if done.get(&topic).map_or(has_room, |known| *known != source) {
                    output.ask(&topic, creation(&job, &job.routing, source.as_ref()));
                    done.insert(topic, source);
                }
            }
        });
    }
}

/// Those that the outputs' `topic` keys name.
fn own_topics(job: &Job, counts: &PartitionCounts) -> Plan {
    let mut plan = Plan::new();
    for (_, rules) in job.routing.outputs() {
        match &rules.topic {
            Some(OutputTopic::Fixed(topic)) => {
                plan.insert(topic.qualified(rules.name.as_deref()), widest(job, counts.iter()));
            }
            _ => plan.extend(counts.iter().filter_map(|source| {
                Some((rules.topic_for(source.0)?.into_owned(), widest(job, [source].into_iter())))
            })),
        }
    }
    plan
}

fn widest<'a>(job: &Job, counts: impl Iterator<Item = (&'a Topic, &'a u32)>) -> Option<Source> {
    let sources = counts.map(|(topic, &partitions)| {
        let needs = match job.source().map(|input| &input.selection) {
            Some(Selection::Partitions(specs)) => {
                specs.iter().filter(|it| it.topic == *topic).map(|it| it.partition as u32 + 1).max().unwrap_or(0)
            }
            _ => partitions,
        };
        Source { topic: topic.clone(), partitions, needs }
    });
    sources.max_by_key(|source| source.needs)
}

/// Modules may place every copy themselves, so with any, a topic grows only for a copy that needs it.
fn grows_later(job: &Job, rules: &Routing) -> bool {
    rules.grows_topics() && !job.modules.is_empty()
}

fn creation(job: &Job, rules: &Routing, source: Option<&Source>) -> Option<Creation> {
    let like = source.map(|source| (source.topic.clone(), source.partitions));
    let grows = rules.grows_topics() && !grows_later(job, rules);
    (rules.unknown_topic == UnknownTopic::Create).then_some(Creation { like, grows })
}

fn remedy(rules: &Routing) -> String {
    format!("create it, or set `{}.unknown_topic: create`", rules.key())
}

fn shortfall<'a>(rules: &Routing, source: Option<&'a Source>, metadata: TopicMetadata) -> Option<&'a Source> {
    source.filter(|source| rules.partitioner == Partitioner::Preserve && source.needs > metadata.partitions)
}

fn check_fit(rules: &Routing, topic: &Topic, source: Option<&Source>, metadata: TopicMetadata) -> Result<(), Problem> {
    if let Some(Source { topic: source, partitions, .. }) = shortfall(rules, source, metadata) {
        let message = format!(
            "`{source}` has {partitions} partitions but `{topic}` has {}, so partitions cannot be preserved",
            metadata.partitions
        );
        let help = format!("add partitions to `{topic}`, or set `{}.partitioner: murmur2`", rules.key());
        return Err(Problem::failed(message).help(help));
    }
    if metadata.overwrites_timestamps {
        warn!("`{topic}` has `message.timestamp.type=LogAppendTime`, so the broker will replace every timestamp");
    }
    Ok(())
}

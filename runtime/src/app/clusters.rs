//! The Kafka clusters of a job: checks them at start, and makes each worker's ports.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::Result;
use router_config::{Compression, Connection, Job, KafkaInput};
use router_core::{
    Cluster, Delivery, Description, Metrics, Partitioner, Problem, Selection, Settings, Topic, TopicMetadata,
    UnknownTopic,
};
use router_kafka::{
    ChosenPath, ClusterMetadata, ConsumerSettings, InputTopics, KafkaCommits, KafkaConsumer, KafkaProducer,
    ProducerSettings, StateTopics,
};
use router_sandbox::{PartitionCount, Services};
use router_security::Certificates;
use router_stdio::{Stdin, Stdout};
use tracing::warn;

use super::tables::tables_of;
use super::worker_settings::{Allowance, worker_settings};
use crate::driver::{Input, JobPorts, Output, Poller, Restorer, Shared};
use crate::registry::{ReadOnly, Registry};

const MISSING_DESTINATION: &str = "create it, or set `output.kafka.unknown_topic: create`";

#[derive(Clone)]
pub struct Clusters {
    /// `None` for stdin, and until `connect`.
    pub input_topics: Option<Arc<InputTopics>>,
    /// The same, but in a replay, which reads dead letters: the topics that their records came from.
    pub source_topics: Option<Arc<InputTopics>>,
    /// Until `connect`, it may yet fall back to librdkafka.
    pub data_path: ChosenPath,
    output: Option<Arc<ClusterMetadata>>,
    /// `Some` if dead letters need a connection other than the output's.
    dead_letters: Option<Arc<ClusterMetadata>>,
    /// `Some` after `require_state_topics`, if state is committed.
    state_topics: Option<Arc<StateTopics>>,
    registry: Option<Registry>,
}

impl Clusters {
    /// Waits for no broker.
    pub fn open(job: &Job) -> Result<Self, Problem> {
        if let Some(problem) = Self::refusals(job).into_iter().next() {
            return Err(problem);
        }
        let [input, output] = job.connections();
        let is_on_input = job.dead_letter.as_ref().is_some_and(|dead_letter| dead_letter.cluster == Cluster::Input);
        // A transaction has one producer.
        let is_apart =
            |input: &&Connection| is_on_input && output != Some(*input) && job.delivery == Delivery::AtLeastOnce;
        Ok(Self {
            input_topics: None,
            source_topics: None,
            state_topics: None,
            data_path: ChosenPath::of(job)?,
            output: output.map(|it| ClusterMetadata::open(Cluster::Output, it)).transpose()?,
            dead_letters: input.filter(is_apart).map(|it| ClusterMetadata::open(Cluster::Input, it)).transpose()?,
            registry: job.schema_registry.as_ref().map(Registry::new).transpose()?,
        })
    }

    /// What is wrong with the properties and the certificates. It connects to nothing.
    pub fn refusals(job: &Job) -> Vec<Problem> {
        let [input, output] = job.connections();
        let connections = || input.into_iter().chain(output);
        let tls =
            connections().flat_map(Connection::tls_sections).chain(job.schema_registry.iter().flat_map(|it| &it.tls));
        let mut problems: Vec<_> = connections().flat_map(router_kafka::refused_properties).collect();
        problems.extend(tls.filter_map(|tls| Certificates::read(tls).err()));
        if problems.is_empty() {
            problems.extend(output.and_then(router_kafka::refused_by_producer));
            problems.extend(job.kafka_input().and_then(router_kafka::refused_by_consumer));
            let transactional = job.kafka_input().zip(output).filter(|_| job.delivery == Delivery::ExactlyOnce);
            problems
                .extend(transactional.and_then(|(input, output)| router_kafka::refused_by_transactions(input, output)));
            problems.extend(ChosenPath::of(job).err());
        }
        // The output may have inherited one from the input.
        let is_first = |index: &usize| !problems[..*index].contains(&problems[*index]);
        (0..problems.len()).filter(is_first).map(|index| problems[index].clone()).collect()
    }

    /// Reaches every cluster and checks the input. It also learns whether two addresses are one cluster.
    pub fn connect(&mut self, job: &mut Job) -> Result<(), Problem> {
        self.input_topics = job.kafka_input().map(InputTopics::make).transpose()?;
        self.source_topics = match &job.replayed {
            Some(source) => Some(InputTopics::make(&KafkaInput::plain(&source.connection, source.selection.clone()))?),
            None => self.input_topics.clone(),
        };
        if let (Some(topics), Delivery::ExactlyOnce) = (&self.input_topics, job.delivery) {
            topics.require_fencing("`exactly_once`", "use `at_least_once`")?;
        }
        let output_id = self.output.as_ref().map(|output| output.reach()).transpose()?.flatten();
        if output_id.is_some()
            && output_id.as_deref() == self.source_topics.as_ref().and_then(|topics| topics.cluster_id())
        {
            job.routing.sources = job.source().map(|input| input.selection.clone());
        }
        self.data_path = self.data_path.clone().confirm(job)?;
        match job.refused_destinations().into_iter().next() {
            Some((_, problem)) => Err(problem),
            None => Ok(()),
        }
    }

    pub fn require_state_topics(&mut self, shared: &Shared) -> Result<(), Problem> {
        if let Some((input, group)) = self.input_topics.as_ref().zip(shared.state_group()) {
            self.state_topics = Some(StateTopics::require(input, group)?);
        }
        Ok(())
    }

    /// Checks every topic that is known to be written to.
    pub fn require_destinations<'a>(
        &self,
        job: &'a Job,
        declared: impl Iterator<Item = &'a Topic>,
    ) -> Result<(), Problem> {
        let mut topics: Vec<_> = job.routing.topic.iter().chain(declared).collect();
        topics.sort();
        topics.dedup();
        topics.iter().try_for_each(|topic| job.routing.check(topic))?;
        if let (Some(dead_letter), Some(cluster)) = (&job.dead_letter, self.dead_letter_cluster()) {
            cluster.require(&dead_letter.topic, None, "create it; it is the dead-letter topic")?;
        }
        let Some(output) = &self.output else { return Ok(()) };
        topics.into_iter().try_for_each(|topic| {
            self.check_fit(job, topic, output.require(topic, self.to_create(job), MISSING_DESTINATION)?)
        })
    }

    /// The same for a reload, which must not wait for a cluster that is down.
    pub fn admit_destinations<'a>(
        &self,
        job: &Job,
        declared: impl Iterator<Item = &'a Topic> + Clone,
    ) -> Result<(), Problem> {
        declared.clone().try_for_each(|topic| job.routing.check(topic))?;
        let Some(output) = &self.output else { return Ok(()) };
        let mut is_up = output.outage().is_none();
        for topic in declared {
            let known = output
                .description(topic)
                .filter(|known| known.metadata.is_some_and(|metadata| self.shortfall(job, metadata).is_none()));
            if known.is_none() && is_up {
                match output.check(topic, self.to_create(job), Duration::from_secs(1)) {
                    Some(Description { metadata: Some(metadata), .. }) => self.check_fit(job, topic, metadata)?,
                    Some(Description { absence: Some(problem), .. }) => {
                        return Err(Problem { help: problem.help.or(Some(MISSING_DESTINATION.to_owned())), ..problem });
                    }
                    _ => is_up = false,
                }
            }
        }
        Ok(())
    }

    /// The source topic that needs the most partitions to be preserved, with that number.
    fn widest_source(&self, job: &Job) -> Option<(Topic, u32)> {
        match &job.source()?.selection {
            Selection::Partitions(specs) => {
                specs.iter().map(|spec| (spec.topic.clone(), spec.partition as u32 + 1)).max_by_key(|(_, count)| *count)
            }
            _ => self.source_topics.as_ref()?.partition_counts().into_iter().max_by_key(|(_, count)| *count),
        }
    }

    fn to_create(&self, job: &Job) -> Option<i32> {
        let most = self.source_topics.as_ref().and_then(|topics| topics.partition_counts().into_values().max());
        (job.routing.unknown_topic == UnknownTopic::Create).then(|| most.map_or(-1, |count| count as i32))
    }

    fn shortfall(&self, job: &Job, metadata: TopicMetadata) -> Option<(Topic, u32)> {
        self.widest_source(job)
            .filter(|(_, needed)| job.routing.partitioner == Partitioner::Preserve && *needed > metadata.partitions)
    }

    fn check_fit(&self, job: &Job, topic: &Topic, metadata: TopicMetadata) -> Result<(), Problem> {
        if let Some((source, needed)) = self.shortfall(job, metadata) {
            let count = self
                .source_topics
                .as_ref()
                .and_then(|topics| topics.partition_counts().remove(&source))
                .unwrap_or(needed);
            let message = format!(
                "`{source}` has {count} partitions but `{topic}` has {}, so partitions cannot be preserved",
                metadata.partitions
            );
            return Err(Problem::failed(message)
                .help(format!("add partitions to `{topic}`, or set `output.kafka.partitioner: murmur2`")));
        }
        if metadata.overwrites_timestamps {
            warn!("`{topic}` has `message.timestamp.type=LogAppendTime`, so the broker will replace every timestamp");
        }
        Ok(())
    }

    /// What the output's cluster says of a topic. It creates none.
    pub fn describe(&self, topic: &Topic) -> Option<Description> {
        self.output.as_ref()?.check(topic, None, router_core::PATIENCE)
    }

    fn dead_letter_cluster(&self) -> Option<&Arc<ClusterMetadata>> {
        self.dead_letters.as_ref().or(self.output.as_ref())
    }

    pub fn services(&self, job: &Job, metrics: &Arc<Metrics>) -> Services {
        let output = self.output.clone();
        let partition_count = move |topic: &Topic| match &output {
            Some(output) => partition_count(output, topic),
            None => PartitionCount::Unknown("the output is stdout, which has no partitions".to_owned()),
        };
        let mut services = Services { tables: tables_of(job, metrics), ..Services::new(metrics, partition_count) };
        if let Some(registry) = &self.registry {
            services.schemas = Arc::new(registry.clone());
            if self.output.is_none() {
                services.schemas = Arc::new(ReadOnly::new(services.schemas));
            }
        }
        services
    }

    pub fn settings(&self, shared: &Shared) -> Settings {
        let batching = |cluster: &ClusterMetadata| self.producer_settings(&shared.job, cluster, 0).batching();
        Settings {
            output: self.output.as_deref().map(batching),
            dead_letter_output: self.dead_letters.as_deref().map(batching),
            ..worker_settings(shared, self.data_path.uses_batches)
        }
    }

    fn producer_settings(&self, job: &Job, cluster: &ClusterMetadata, worker: usize) -> ProducerSettings {
        let input = job.kafka_input();
        ProducerSettings {
            cluster: cluster.cluster,
            connection: cluster.connection.clone(),
            compression: match job.output {
                router_config::Output::Kafka { compression, .. } => compression,
                router_config::Output::Stdout(_) => Compression::default(),
            },
            uses_batches: self.data_path.uses_batches,
            stamps_undated: input.is_none(),
            transactional: input.filter(|_| job.delivery == Delivery::ExactlyOnce).map(|input| (input.clone(), worker)),
        }
    }

    pub fn ports(&self, shared: &Arc<Shared>, worker: usize) -> Result<JobPorts> {
        let (job, metrics, uses_batches) = (&*shared.job, &shared.metrics, self.data_path.uses_batches);
        let (is_transactional, poller) = (job.delivery == Delivery::ExactlyOnce, Poller::new()?);
        let waker = &poller.waker();
        let producer = |cluster| KafkaProducer::new(self.producer_settings(job, cluster, worker), metrics, waker);
        let output = match (&job.output, self.output.as_deref()) {
            (router_config::Output::Stdout(format), _) => {
                Output::Stdout(Box::new(Stdout::new(*format, &job.routing, waker)?))
            }
            (_, Some(cluster)) => Output::Kafka(producer(cluster)?),
            (_, None) => anyhow::bail!("the output's cluster is not open"),
        };
        let state_settings = |input: &KafkaInput| ProducerSettings {
            cluster: Cluster::Input,
            connection: input.connection.clone(),
            compression: Compression::default(),
            uses_batches,
            stamps_undated: false,
            transactional: Some((input.clone(), worker)),
        };
        let state = job.kafka_input().filter(|_| self.state_topics.is_some() && !is_transactional).map(state_settings);
        let clusters = self.output.iter().chain(&self.dead_letters);
        Ok(JobPorts {
            output,
            dead_letters: self.dead_letters.as_deref().map(producer).transpose()?,
            input: self.input(job, worker, is_transactional, metrics, waker)?,
            commits: job.kafka_input().map(|_| KafkaCommits::new(waker)).transpose()?,
            is_transactional,
            state: state.map(|settings| KafkaProducer::new(settings, metrics, waker)).transpose()?,
            restorer: self.state_topics.as_ref().map(|topics| Restorer::new(shared, topics, uses_batches, waker)),
            metadata: clusters.map(|metadata| (Arc::clone(metadata), metadata.listen(waker))).collect(),
            poller,
        })
    }

    pub fn input(
        &self,
        job: &Job,
        worker: usize,
        is_transactional: bool,
        metrics: &Arc<Metrics>,
        waker: &Waker,
    ) -> Result<Input> {
        match (&job.input, &self.input_topics) {
            (router_config::Input::Stdin(format), _) => Ok(Input::Stdin(Stdin::new(*format, &job.limits, waker)?)),
            (_, Some(topics)) => {
                let (workers, uses_batches) = (job.workers, self.data_path.uses_batches);
                let prefetch_bytes = Allowance::of(job, uses_batches).prefetch;
                let settings = ConsumerSettings { worker, workers, prefetch_bytes, is_transactional, uses_batches };
                Ok(Input::Kafka(Box::new(KafkaConsumer::new(topics, settings, metrics, waker)?)))
            }
            (_, None) => anyhow::bail!("the input's cluster is not connected"),
        }
    }
}

/// The wait counts as the module's time, so it stays well inside the default limit.
fn partition_count(cluster: &ClusterMetadata, topic: &Topic) -> PartitionCount {
    const PATIENCE: Duration = Duration::from_millis(500);
    let usable =
        cluster.description(topic).filter(|known| known.metadata.is_some() || known.checked.elapsed() < 2 * PATIENCE);
    match usable.or_else(|| cluster.check(topic, None, PATIENCE)) {
        Some(Description { metadata: Some(metadata), .. }) => PartitionCount::Known(metadata.partitions),
        Some(Description { absence: Some(problem), .. }) => PartitionCount::Unknown(problem.message),
        _ => PartitionCount::Outage(format!("Kafka has not said how many partitions `{topic}` has")),
    }
}

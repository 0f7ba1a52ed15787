//! The Kafka clusters of a job: checks them at start, and makes each worker's ports.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::Result;
use router_config::{Compression, Connection, Job, KafkaInput, KafkaOutput};
use router_core::{Cluster, Delivery, Description, Metrics, Problem, Routing, Settings, Topic};
use router_kafka::{
    ChosenPath, ClusterMetadata, ConsumerSettings, InputTopics, KafkaCommits, KafkaConsumer, KafkaProducer,
    ProducerSettings, SourceCluster, StateTopics,
};
use router_sandbox::{PartitionCount, Services};
use router_security::Certificates;
use router_stdio::{Stdin, Stdout};
use tracing::warn;

use super::known_destinations::KnownDestinations;
use super::tables::tables_of;
use super::worker_settings::{Allowance, worker_settings};
use crate::driver::{Input, JobPorts, Output, Poller, Restorer, Shared};
use crate::registry::{ReadOnly, Registries};

#[derive(Clone)]
pub struct Clusters {
    /// `None` for stdin, and until `connect`.
    pub input_topics: Option<Arc<InputTopics>>,
    /// The same, but in a replay, which reads dead letters: the topics that their records came from.
    pub source_topics: Option<Arc<InputTopics>>,
    /// Until `connect`, it may yet fall back to librdkafka.
    pub data_path: ChosenPath,
    /// By `Cluster::output_index`. There are none if the output is stdout.
    outputs: Vec<Arc<ClusterMetadata>>,
    /// `Some` if dead letters need a connection other than the output's.
    dead_letters: Option<Arc<ClusterMetadata>>,
    /// `Some` after `require_state_topics`, if state is committed.
    state_topics: Option<Arc<StateTopics>>,
    registries: Option<Arc<Registries>>,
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
        let open = |(cluster, rules, output): (Cluster, &Routing, &KafkaOutput)| {
            let source = job.source().map(|input| SourceCluster {
                connection: input.connection.clone(),
                copies_topic_config: output.copies_topic_config,
            });
            ClusterMetadata::open(cluster, rules.name.clone(), &output.connection, source)
        };
        let for_letters = |input| ClusterMetadata::open(Cluster::Input, None, input, None);
        Ok(Self {
            input_topics: None,
            source_topics: None,
            state_topics: None,
            data_path: ChosenPath::of(job)?,
            outputs: job.kafka_outputs().map(open).collect::<Result<_, _>>()?,
            dead_letters: input.filter(is_apart).map(for_letters).transpose()?,
            registries: job.has_registry().then(|| Registries::new(job).map(Arc::new)).transpose()?,
        })
    }

    /// What is wrong with the properties and the certificates. It connects to nothing.
    pub fn refusals(job: &Job) -> Vec<Problem> {
        let [input, output] = job.connections();
        let outputs = || job.kafka_outputs().map(|(.., output)| &output.connection);
        let connections = || input.into_iter().chain(outputs());
        let registries = job.schema_registry.iter().chain(job.output_registries.iter().flatten());
        let tls = connections().flat_map(Connection::tls_sections).chain(registries.flat_map(|it| &it.tls));
        let mut problems: Vec<_> = connections().flat_map(router_kafka::refused_properties).collect();
        problems.extend(tls.filter_map(|tls| Certificates::read(tls).err()));
        if problems.is_empty() {
            problems.extend(outputs().filter_map(router_kafka::refused_by_producer));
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
            Some(source) => {
                Some(InputTopics::make(&KafkaInput::plain(&source.connection, source.selection.as_pattern()))?)
            }
            None => self.input_topics.clone(),
        };
        if let (Some(topics), Delivery::ExactlyOnce) = (&self.input_topics, job.delivery) {
            topics.require_fencing("`exactly_once`", "use `at_least_once`")?;
        }
        for (index, output) in self.outputs.iter().enumerate() {
            let (id, source_id) = (output.reach()?, self.source_topics.as_ref().and_then(|it| it.cluster_id()));
            let sources = job.source().map(|input| input.selection.clone());
            let rules = if index == 0 { &mut job.routing } else { &mut job.routing.named[index - 1] };
            match id.as_deref().zip(source_id) {
                Some((id, source_id)) if id == source_id => rules.sources = sources,
                Some(_) => warn_of_foreign_ids(job, index),
                None => {}
            }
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
        job: &Job,
        declared: impl Iterator<Item = &'a Topic>,
    ) -> Result<(), Problem> {
        let dead_letters = self.dead_letters.as_ref().or(self.outputs.first());
        if let Some((dead_letter, cluster)) = job.dead_letter.as_ref().zip(dead_letters) {
            cluster.require(&dead_letter.topic, None, "create it; it is the dead-letter topic")?;
        }
        self.known_destinations(job).require(declared)
    }

    pub fn known_destinations<'a>(&'a self, job: &'a Job) -> KnownDestinations<'a> {
        KnownDestinations { job, sources: self.source_topics.as_ref(), outputs: &self.outputs }
    }

    /// What its output's cluster says of a topic. It creates none.
    pub fn describe(&self, topic: &Topic) -> Option<Description> {
        cluster_of(&self.outputs, topic)?.check(topic, None, router_core::PATIENCE)
    }

    pub fn services(&self, job: &Job, metrics: &Arc<Metrics>) -> Services {
        let outputs = self.outputs.clone();
        let partition_count = move |topic: &Topic| match cluster_of(&outputs, topic) {
            Some(output) => partition_count(output, topic),
            None => PartitionCount::Unknown("the output is stdout, which has no partitions".to_owned()),
        };
        let mut services = Services { tables: tables_of(job, metrics), ..Services::new(metrics, partition_count) };
        if let Some(registries) = &self.registries {
            services.schemas = Arc::clone(registries) as _;
            if self.outputs.is_empty() {
                services.schemas = Arc::new(ReadOnly::new(services.schemas));
            }
        }
        services
    }

    pub fn settings(&self, shared: &Shared) -> Settings {
        let batching = |cluster: &Arc<ClusterMetadata>| self.producer_settings(&shared.job, cluster, 0).batching();
        Settings {
            output: self.outputs.first().map(batching),
            named_outputs: self.outputs.iter().skip(1).map(batching).collect(),
            dead_letter_output: self.dead_letters.as_ref().map(batching),
            ..worker_settings(shared, self.data_path.uses_batches)
        }
    }

    fn producer_settings(&self, job: &Job, cluster: &ClusterMetadata, worker: usize) -> ProducerSettings {
        let (input, output) = (job.kafka_input(), job.kafka_outputs().nth(cluster.cluster.output_index().unwrap_or(0)));
        ProducerSettings {
            cluster: cluster.cluster,
            connection: cluster.connection.clone(),
            compression: output.map(|(.., output)| output.compression).unwrap_or_default(),
            uses_batches: self.data_path.uses_batches,
            stamps_undated: input.is_none(),
            transactional: input.filter(|_| job.delivery == Delivery::ExactlyOnce).map(|input| (input.clone(), worker)),
        }
    }

    pub fn ports(&self, shared: &Arc<Shared>, worker: usize) -> Result<JobPorts> {
        let (job, metrics, uses_batches) = (&*shared.job, &shared.metrics, self.data_path.uses_batches);
        let (is_transactional, poller) = (job.delivery == Delivery::ExactlyOnce, Poller::new()?);
        let waker = &poller.waker();
        let producer = |cluster: &ClusterMetadata| {
            KafkaProducer::new(self.producer_settings(job, cluster, worker), metrics, waker)
        };
        let output = match (&job.output, self.outputs.first()) {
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
        let clusters = self.outputs.iter().chain(&self.dead_letters);
        let named = self.outputs.iter().filter_map(|cluster| Some((cluster.name.clone()?, cluster)));
        Ok(JobPorts {
            output,
            named_outputs: named.map(|(name, cluster)| Ok((name, producer(cluster)?))).collect::<Result<_>>()?,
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

fn cluster_of<'a>(outputs: &'a [Arc<ClusterMetadata>], topic: &Topic) -> Option<&'a ClusterMetadata> {
    outputs.iter().map(Arc::as_ref).find(|output| output.name.as_deref() == topic.output())
}

/// For an output that is on another cluster.
fn warn_of_foreign_ids(job: &Job, index: usize) {
    let (Some(own), Some((_, rules))) = (&job.schema_registry, job.routing.outputs().nth(index)) else { return };
    if !job.output_registries[index].as_ref().is_some_and(|theirs| !theirs.copy.is_empty() || theirs.url == own.url) {
        warn!(
            "`{0}` is another cluster, where this job's schema ids mean nothing; give `{0}.schema_registry` its `url` and `copy: [value]`, or the same `url` if both share one registry",
            rules.key()
        );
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

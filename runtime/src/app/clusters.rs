//! The Kafka clusters of a job: checks them at start, and makes each worker's source and sinks.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::Result;
use tracing::warn;

use crate::config::{Cluster, Compression, Connection, Delivery, Input, Job, Output, Selection, UnknownTopic};
use crate::flow::{Partitioner, Sink, Source, Topic};
use crate::kafka::{
    self, Directory, Entry, Facts, KafkaSink, KafkaSource, Plan, SharedTransactions, SinkSettings, Transactions,
};
use crate::pipeline::Outputs;
use crate::problem::Problem;
use crate::registry::{ReadOnly, Registry};
use crate::sandbox::{PartitionCount, Services};
use crate::security::Certificates;
use crate::stdio::{StdinSource, StdoutSink};
use crate::telemetry::Metrics;

const MISSING_DESTINATION: &str = "create it, or set `output.kafka.unknown_topic: create`";

/// One worker's part of `limits.in_flight`, in bytes. The rest is for what these do not count: a fetch
/// as it is decompressed, librdkafka's own structures and buffers, and what the allocator keeps.
pub struct Allowance {
    prefetch: usize,
    pub held: usize,
    producing: usize,
}

impl Allowance {
    pub fn of(job: &Job) -> Self {
        let sixteenth = (job.limits.in_flight.0 / job.workers / 16).max(1);
        // One transaction is filled while the last commits.
        let transactions = if job.delivery == Delivery::ExactlyOnce { 2 } else { 1 };
        Self { prefetch: sixteenth, held: transactions * 4 * sixteenth, producing: 2 * sixteenth }
    }
}

#[derive(Clone)]
pub struct Clusters {
    /// `None` for stdin, and until `connect`.
    pub plan: Option<Arc<Plan>>,
    output: Option<Arc<Directory>>,
    /// `Some` if dead letters need a connection other than the output's.
    dead_letters: Option<Arc<Directory>>,
    registry: Option<Registry>,
}

impl Clusters {
    /// Waits for no broker.
    pub fn open(job: &Job) -> Result<Self, Problem> {
        Self::refusals(job).into_iter().next().map_or(Ok(()), Err)?;
        let [input, output] = job.connections();
        let is_on_input = job.dead_letter.as_ref().is_some_and(|dead_letter| dead_letter.cluster == Cluster::Input);
        // A transaction has one producer.
        let is_apart =
            |input: &&Connection| is_on_input && output != Some(*input) && job.delivery == Delivery::AtLeastOnce;
        Ok(Self {
            plan: None,
            output: output.map(Directory::open).transpose()?,
            dead_letters: input.filter(is_apart).map(Directory::open).transpose()?,
            registry: job.schema_registry.as_ref().map(Registry::new).transpose()?,
        })
    }

    /// What is wrong with the properties and the certificates. It connects to nothing.
    pub fn refusals(job: &Job) -> Vec<Problem> {
        let [input, output] = job.connections();
        let connections = || input.into_iter().chain(output);
        let tls =
            connections().flat_map(Connection::tls_sections).chain(job.schema_registry.iter().flat_map(|it| &it.tls));
        let mut problems: Vec<_> = connections().flat_map(kafka::refused_properties).collect();
        problems.extend(tls.filter_map(|tls| Certificates::read(tls).err()));
        if problems.is_empty() {
            problems.extend(output.and_then(kafka::refused_by_producer));
            problems.extend(job.kafka_input().and_then(kafka::refused_by_consumer));
            let transactional = job.kafka_input().zip(output).filter(|_| job.delivery == Delivery::ExactlyOnce);
            problems.extend(transactional.and_then(|(input, output)| kafka::refused_by_transactions(input, output)));
        }
        // The output may have inherited one from the input.
        let is_first = |index: &usize| !problems[..*index].contains(&problems[*index]);
        (0..problems.len()).filter(is_first).map(|index| problems[index].clone()).collect()
    }

    /// Reaches every cluster and checks the input. It also learns whether two addresses are one cluster.
    pub fn connect(&mut self, job: &mut Job) -> Result<(), Problem> {
        self.plan = job.kafka_input().map(Plan::make).transpose()?;
        if let (Some(plan), Delivery::ExactlyOnce) = (&self.plan, job.delivery) {
            plan.require_fencing()?;
        }
        let output_id = self.output.as_ref().map(|output| output.reach()).transpose()?.flatten();
        if output_id.is_some() && output_id.as_deref() == self.plan.as_ref().and_then(|plan| plan.cluster_id()) {
            job.routing.sources = job.kafka_input().map(|input| input.selection.clone());
        }
        job.refused_destinations().into_iter().next().map_or(Ok(()), |(_, problem)| Err(problem))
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
        if let (Some(dead_letter), Some(directory)) = (&job.dead_letter, self.dead_letter_directory()) {
            directory.require(&dead_letter.topic, None, "create it; it is the dead-letter topic")?;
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
        for topic in declared.clone() {
            let known = output
                .entry(topic)
                .filter(|entry| entry.facts.is_some_and(|facts| self.shortfall(job, facts).is_none()));
            if known.is_none() && is_up {
                match output.check(topic, self.to_create(job), Duration::from_secs(1)) {
                    Some(Entry { facts: Some(facts), .. }) => self.check_fit(job, topic, facts)?,
                    Some(Entry { absence: Some(problem), .. }) => {
                        return Err(Problem { help: problem.help.or(Some(MISSING_DESTINATION.to_owned())), ..problem });
                    }
                    _ => is_up = false,
                }
            }
        }
        declared.for_each(|topic| output.expect(topic));
        Ok(())
    }

    /// The source topic that needs the most partitions to be preserved, with that number.
    fn widest_source(&self, job: &Job) -> Option<(Topic, u32)> {
        match &job.kafka_input()?.selection {
            Selection::Partitions(specs) => {
                specs.iter().map(|spec| (spec.topic.clone(), spec.partition as u32 + 1)).max_by_key(|(_, count)| *count)
            }
            _ => self.plan.as_ref()?.partition_counts().into_iter().max_by_key(|(_, count)| *count),
        }
    }

    fn to_create(&self, job: &Job) -> Option<i32> {
        let most = self.plan.as_ref().and_then(|plan| plan.partition_counts().into_values().max());
        (job.routing.unknown_topic == UnknownTopic::Create).then(|| most.map_or(-1, |count| count as i32))
    }

    fn shortfall(&self, job: &Job, facts: Facts) -> Option<(Topic, u32)> {
        self.widest_source(job)
            .filter(|(_, needed)| job.routing.partitioner == Partitioner::Preserve && *needed > facts.partitions)
    }

    fn check_fit(&self, job: &Job, topic: &Topic, facts: Facts) -> Result<(), Problem> {
        if let Some((source, needed)) = self.shortfall(job, facts) {
            let count = self.plan.as_ref().and_then(|plan| plan.partition_counts().remove(&source)).unwrap_or(needed);
            let message = format!(
                "`{source}` has {count} partitions but `{topic}` has {}, so partitions cannot be preserved",
                facts.partitions
            );
            return Err(Problem::failed(message)
                .help(format!("add partitions to `{topic}`, or set `output.kafka.partitioner: murmur2`")));
        }
        if facts.overwrites_timestamps {
            warn!("`{topic}` has `message.timestamp.type=LogAppendTime`, so the broker will replace every timestamp");
        }
        Ok(())
    }

    fn dead_letter_directory(&self) -> Option<&Arc<Directory>> {
        self.dead_letters.as_ref().or(self.output.as_ref())
    }

    pub fn services(&self, metrics: &Arc<Metrics>) -> Services {
        let output = self.output.clone();
        let partition_count = move |topic: &Topic| match &output {
            Some(output) => partition_count(output, topic),
            None => PartitionCount::Unknown("the output is stdout, which has no partitions".to_owned()),
        };
        let mut services = Services::new(metrics, partition_count);
        if let Some(registry) = &self.registry {
            services.schemas = Arc::new(registry.clone());
            if self.output.is_none() {
                services.schemas = Arc::new(ReadOnly::new(services.schemas));
            }
        }
        services
    }

    /// One worker's source and sinks.
    pub fn ends(
        &self,
        job: &Job,
        worker: usize,
        metrics: &Arc<Metrics>,
        waker: &Waker,
    ) -> Result<(Box<dyn Source>, Outputs)> {
        let transactions = match (job.delivery, job.kafka_input(), &job.output) {
            (Delivery::ExactlyOnce, Some(input), Output::Kafka { connection, compression }) => {
                Some(Transactions::start(input, (connection, *compression), worker, metrics, waker)?)
            }
            _ => None,
        };
        let outputs = self.outputs(job, transactions.clone(), metrics, waker)?;
        Ok((self.source(job, worker, transactions, metrics, waker)?, outputs))
    }

    pub fn source(
        &self,
        job: &Job,
        worker: usize,
        transactions: Option<SharedTransactions>,
        metrics: &Arc<Metrics>,
        waker: &Waker,
    ) -> Result<Box<dyn Source>> {
        Ok(match (&job.input, &self.plan) {
            (Input::Stdin(format), _) => Box::new(StdinSource::new(*format, &job.limits, waker)?),
            (_, Some(plan)) => {
                let prefetch = Allowance::of(job).prefetch;
                Box::new(KafkaSource::new(plan, (worker, job.workers), prefetch, transactions, metrics, waker)?)
            }
            (_, None) => anyhow::bail!("the input's cluster is not connected"),
        })
    }

    fn outputs(
        &self,
        job: &Job,
        transactions: Option<SharedTransactions>,
        metrics: &Arc<Metrics>,
        waker: &Waker,
    ) -> Result<Outputs> {
        let settings = SinkSettings {
            compression: if let Output::Kafka { compression, .. } = job.output {
                compression
            } else {
                Compression::default()
            },
            max_bytes_out: Allowance::of(job).producing,
            stamps_undated: job.kafka_input().is_none(),
            transactions,
        };
        let kafka = |directory: &Arc<Directory>| -> Result<Box<dyn Sink>> {
            directory.wake_on_answers(waker);
            Ok(Box::new(KafkaSink::new(directory, settings.clone(), metrics, waker)?))
        };
        let copies = match (&job.output, &self.output) {
            (Output::Stdout(format), _) => Box::new(StdoutSink::new(*format, waker)?),
            (_, Some(directory)) => kafka(directory)?,
            (_, None) => anyhow::bail!("the output's cluster is not open"),
        };
        Ok(Outputs {
            copies,
            directory: self.output.clone(),
            dead_letters: self.dead_letters.as_ref().map(kafka).transpose()?,
            dead_letter_directory: self.dead_letter_directory().cloned(),
        })
    }
}

/// The wait counts as the module's time, so it stays well inside the default limit.
fn partition_count(directory: &Directory, topic: &Topic) -> PartitionCount {
    const PATIENCE: Duration = Duration::from_millis(500);
    let usable = directory.entry(topic).filter(|entry| entry.facts.is_some() || entry.checked.elapsed() < 2 * PATIENCE);
    match usable.or_else(|| directory.check(topic, None, PATIENCE)) {
        Some(Entry { facts: Some(facts), .. }) => PartitionCount::Known(facts.partitions),
        Some(Entry { absence: Some(problem), .. }) => PartitionCount::Unknown(problem.message),
        _ => PartitionCount::Outage(format!("Kafka has not said how many partitions `{topic}` has")),
    }
}

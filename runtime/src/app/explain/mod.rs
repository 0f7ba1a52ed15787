//! `router explain`: takes single records through a job, and shows each decision. It writes and commits nothing.

mod changes;
mod observer;
mod report;

use std::sync::Arc;

use router_config::{Format, Invocation, Job, KafkaInput, Output, Time};
use router_core::{
    Batch, Cause, Choice, Description, Draft, Failed, Failure, Metrics, OnError, Position, Problem, Spread, Topic,
    TopicMetadata, UnknownTopic,
};
use router_kafka::{RecordFinder, StoredOffsets};
use router_sandbox::{Sandboxes, Services};
use router_stdio::Stdin;

use self::observer::Observer;
use self::report::{Ending as RecordEnding, Explanation};
use super::Ending;
use super::clusters::Clusters;
use super::loader::Loader;
use super::rehearsal::Rehearsal;
use crate::driver::{Input, Poller, Reader};
use crate::registry::ReadOnly;
use crate::telemetry::{print, print_json};

struct Explainer<'a> {
    job: &'a Job,
    rehearsal: Rehearsal,
    observer: Observer,
    /// `Some` if the output's cluster is asked about the topics, as it is for a record from Kafka.
    clusters: Option<&'a Clusters>,
    is_json: bool,
    explained: u64,
}

/// Without `positions`, the records come from stdin.
pub fn explain(
    invocation: &Invocation,
    positions: &[Position],
    format: Option<Format>,
    is_json: bool,
) -> Result<Ending, Problem> {
    let job = Job { workers: 1, ..invocation.resolve()? };
    let (clusters, observer) = (Clusters::open(&job)?, Observer::default());
    let mut services = clusters.services(&job, &Arc::new(Metrics::new(0)));
    if job.has_registry() {
        services.schemas = Arc::new(ReadOnly::new(services.schemas));
    }
    let services = Services { transcript: Some(Arc::clone(&observer.transcript)), is_explaining: true, ..services };
    let loader = Loader::new(&job, services, &Sandboxes::open())?;
    loader.on_guest_stack(|| {
        let rehearsal = Rehearsal::start(&job, &loader, |instance| observer.watch(instance))?;
        let clusters = Some(&clusters).filter(|_| !positions.is_empty());
        let explainer = Explainer { job: &job, rehearsal, observer: observer.clone(), clusters, is_json, explained: 0 };
        if positions.is_empty() { explainer.explain_stdin(format) } else { explainer.explain_positions(positions) }
    })??;
    Ok(Ending::Success)
}

impl Explainer<'_> {
    fn explain_stdin(mut self, format: Option<Format>) -> Result<(), Problem> {
        let own_format = if let router_config::Input::Stdin(format) = self.job.input { format } else { Format::Lines };
        let (limits, poller) = (&self.job.limits, Poller::new().map_err(Problem::failed)?);
        let stdin = Stdin::new(format.unwrap_or(own_format), limits, &poller.waker());
        let stdin = Input::Stdin(stdin.map_err(|error| Problem::from_error(&error))?);
        Reader::new(stdin, poller, limits.batch_size).read_to_end(|_, batch| {
            (0..batch.len()).try_for_each(|index| self.explain(&batch.copy_of(index..index + 1), Vec::new()))
        })?;
        match self.explained {
            0 => Err(Problem::failed("there was no record to explain")
                .help("give one on stdin, or `--at TOPIC:PARTITION:OFFSET`")),
            _ => Ok(()),
        }
    }

    fn explain_positions(mut self, positions: &[Position]) -> Result<(), Problem> {
        let Some(input) = self.job.kafka_input() else {
            return Err(Problem::invalid("`--at` needs a job that reads Kafka").help("give the record on stdin"));
        };
        let found = RecordFinder::connect(&input.connection)?.find(&positions.iter().cloned().collect())?;
        // Without them, the rest is still worth showing.
        let stored = StoredOffsets::read(input).ok();
        for position in positions {
            let batch = found[position].as_ref().map_err(Problem::clone)?;
            self.explain(batch, remarks(input, stored.as_ref(), batch))?;
        }
        Ok(())
    }

    /// `batch` has one record.
    fn explain(&mut self, batch: &Batch, mut remarks: Vec<String>) -> Result<(), Problem> {
        if self.explained == 0 && self.rehearsal.chain.uses_state() {
            remarks
                .push("the modules' state begins empty here, so the running job may have decided otherwise".to_owned());
        }
        let mut pass = self.rehearsal.begin(self.job, &batch.position(0).topic_partition(), batch);
        let routed = pass.part_with(0)?;
        let (drafts, mut failures) = (routed.drafts.clone(), routed.failures.clone());
        let mut endings = Vec::new();
        for draft in &drafts {
            match self.place(batch, draft) {
                Ok(ending) => endings.push(ending),
                Err(failure) => failures.push(Failed { record: 0, failure, policy: self.job.on_error }),
            }
        }
        let dead_letters = self.job.dead_letter.as_ref().map(|it| &it.topic);
        let stops =
            |it: &Failed| it.policy == OnError::Stop || (it.policy == OnError::DeadLetter && dead_letters.is_none());
        if failures.iter().any(stops) {
            endings.clear();
        }
        endings.extend(failures.iter().map(|it| RecordEnding::of_failure(it, stops(it), dead_letters)));
        if endings.is_empty() {
            endings.push(RecordEnding::Discarded);
        }
        let explanation = Explanation::new(batch, remarks, self.observer.take_steps(), endings);
        match self.is_json {
            true => print_json(&explanation),
            false => print(&format!("{}{explanation}", if self.explained > 0 { "\n" } else { "" })),
        }
        self.explained += 1;
        Ok(())
    }

    fn place(&self, batch: &Batch, draft: &Draft) -> Result<RecordEnding, Failure> {
        let (routing, view) = (&self.job.routing, draft.view(batch));
        let (rules, source) = (routing.of(view.topic()), &batch.origin().topic);
        let own = rules.topic_for(source);
        let mut topic = routing.topic_of(&view, own.as_deref())?;
        view.topic().map_or(Ok(()), |named| routing.admit(named))?;
        let (mut remark, mut metadata) = (None, None);
        if let Some(named) = topic {
            match (self.describe(named), rules.unknown_topic) {
                (Ok(found), _) => metadata = found,
                (Err(_), UnknownTopic::Create) => remark = Some("which would be created".to_owned()),
                (Err(_), UnknownTopic::Fallback) if topic != own.as_deref() => {
                    (topic, remark) = (own.as_deref(), Some(format!("in place of the missing `{named}`")));
                    metadata = topic.and_then(|topic| self.describe(topic).ok()?);
                }
                (Err(absence), _) => return Err(Failure::new(Cause::UnknownTopic, &absence.message, topic)),
            }
        }
        let partition = match (rules.partitioner.choose(batch.origin(), &view), metadata) {
            (Choice::Exactly(partition), _) => Some(partition),
            (Choice::Spread(hash @ Spread::Hash(_)), Some(it)) => Some(hash.among(it.partitions, &mut 0, |_| 0)),
            (Choice::Spread(_), _) => None,
        };
        let is_short = metadata.zip(partition).is_some_and(|(it, partition)| partition as u32 >= it.partitions);
        if is_short && rules.grows_topics() && view.placement().is_none() {
            (remark, metadata) = (Some("which would get more partitions".to_owned()), None);
        }
        topic
            .zip(metadata)
            .and_then(|(topic, it)| it.refusal(topic, partition.unwrap_or(0), &view))
            .map_or(Ok(()), Err)?;
        if let Some(most) = metadata.and_then(|it| it.max_batch_bytes).filter(|most| draft.size(batch) > *most) {
            remark = Some(format!("whose broker refuses it unless it compresses to `max.message.bytes` ({most})"));
        }
        let topic = topic.cloned().filter(|_| matches!(self.job.output, Output::Kafka(_)) || view.topic().is_some());
        Ok(RecordEnding::of_copy(topic, partition, remark, &view))
    }

    /// An error is a topic that cannot be used, and `None` one that nothing is known of.
    fn describe(&self, topic: &Topic) -> Result<Option<TopicMetadata>, Problem> {
        match self.clusters.and_then(|clusters| clusters.describe(topic)) {
            Some(Description { absence: Some(problem), .. }) => Err(problem),
            description => Ok(description.and_then(|it| it.metadata)),
        }
    }
}

/// Why the running job may not have met a record at all.
fn remarks(input: &KafkaInput, stored: Option<&StoredOffsets>, batch: &Batch) -> Vec<String> {
    let position = batch.position(0);
    let standing = stored.map(|stored| stored.partitions.get(&position.topic_partition()));
    let progress = match (standing, &input.group) {
        (Some(None), _) => Some("the job does not read this partition".to_owned()),
        (Some(Some(standing)), Some(group)) => Some(match standing.committed {
            Some(next) if next > position.offset => format!("the group `{group}` has passed it"),
            Some(next) => format!("the group `{group}` has not passed it yet, and is at offset {next}"),
            None => format!("the group `{group}` has no offset in this partition"),
        }),
        _ => None,
    };
    let due =
        input.delay.zip(batch.record(0).timestamp).map(|(delay, at)| Time(at.saturating_add(delay.as_millis() as i64)));
    progress
        .into_iter()
        .chain(due.filter(|due| *due > Time::now()).map(|due| format!("`delay` holds it until {due}")))
        .collect()
}

//! Decides the topic and the partition of each copy, and whose fault it is when there is none.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::{Job, UnknownTopic};
use crate::flow::{Cause, Choice, Failure, Origin, Sink, Topic, View};
use crate::kafka::{Directory, Facts};

/// A record is failed only on an answer that is at most this much older than its arrival here.
const FRESH: Duration = Duration::from_secs(1);
/// After this long without a copy, a topic can make room under `limits.topics`. Java's producer forgets one as soon.
const IDLE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Destination {
    /// It goes to the output's own topic, whatever a module named.
    pub falls_back: bool,
    pub partition: Option<i32>,
}

pub enum Blocked {
    Failed(Failure),
    /// Ask again when the directory has news. It holds the reason if this is an outage.
    Waiting(Option<String>),
}

struct Known {
    topic: Topic,
    facts: Facts,
    revision: u64,
    turn: u32,
    last_used: Instant,
}

pub struct Destinations {
    job: Arc<Job>,
    /// `None` for an output without topics.
    directory: Option<Arc<Directory>>,
    known: Vec<Known>,
    indexes: HashMap<Topic, usize>,
    last: usize,
    last_swept: Option<Instant>,
}

fn failed(cause: Cause, error: &str, topic: Option<&Topic>) -> Blocked {
    Blocked::Failed(Failure::new(cause, error, topic))
}

impl Destinations {
    pub fn new(job: &Arc<Job>, directory: Option<Arc<Directory>>) -> Self {
        Self { job: Arc::clone(job), directory, known: Vec::new(), indexes: HashMap::new(), last: 0, last_swept: None }
    }

    /// `arrived` is when the copy first asked. One that `will_be_sent` takes its turn among the partitions.
    pub fn resolve(
        &mut self,
        origin: &Origin,
        view: &View<'_>,
        arrived: Instant,
        will_be_sent: bool,
        sink: &mut dyn Sink,
    ) -> Result<Destination, Blocked> {
        let Self { job, directory, known, indexes, last, last_swept } = self;
        let routing = &job.routing;
        let choice = routing.partitioner.choose(origin, view);
        let topic = view.topic().or(routing.topic.as_ref());
        if topic.is_none() && routing.needs_topic {
            let error = "no module named a topic, and the output has none; give `--to` or `output.kafka.topic`";
            return Err(failed(Cause::NoDestination, error, None));
        }
        let (Some(directory), Some(topic)) = (directory, topic) else {
            view.topic().into_iter().try_for_each(|topic| allowed(job, topic))?;
            let partition = if let Choice::Exactly(partition) = choice { Some(partition) } else { None };
            return Ok(Destination { falls_back: false, partition });
        };

        let mut falls_back = false;
        if !known.get(*last).is_some_and(|last| last.topic == *topic && last.revision == directory.revision()) {
            let mut lookup = Lookup { job, directory, known, indexes, last_swept, sink: &mut *sink, origin, arrived };
            *last = match (lookup.find(topic), &routing.topic) {
                (Err(Blocked::Failed(failure)), Some(own))
                    if failure.cause == Cause::UnknownTopic && routing.unknown_topic == UnknownTopic::Fallback =>
                {
                    falls_back = true;
                    lookup.find(own)?
                }
                (found, _) => found?,
            };
        }
        let Known { topic, facts, turn, last_used, .. } = &mut known[*last];
        *last_used = arrived;
        let turn = if will_be_sent { turn } else { &mut 0 };
        let partition = match choice {
            Choice::Exactly(partition) => partition,
            Choice::Spread(spread) => spread.among(facts.partitions, turn, |partition| sink.backlog(topic, partition)),
        };
        if partition as u32 >= facts.partitions {
            let error = format!("`{topic}` has {} partitions, so it has no partition {partition}", facts.partitions);
            return Err(confirm(
                directory,
                topic,
                facts,
                arrived,
                failed(Cause::PartitionOutOfRange, &error, Some(topic)),
            ));
        }
        if facts.is_compacted && view.key().is_none() {
            let error = format!("`{topic}` is compacted, so it takes no record without a key");
            return Err(confirm(directory, topic, facts, arrived, failed(Cause::Rejected, &error, Some(topic))));
        }
        Ok(Destination { falls_back, partition: Some(partition) })
    }
}

fn allowed(job: &Job, topic: &Topic) -> Result<(), Blocked> {
    job.routing.check(topic).map_err(|problem| failed(Cause::TopicNotAllowed, &problem.one_line(), Some(topic)))
}

/// Lets a failure stand only if the facts behind it are fresh.
fn confirm(directory: &Directory, topic: &Topic, facts: &Facts, arrived: Instant, failure: Blocked) -> Blocked {
    match directory.entry(topic) {
        Some(entry) if entry.absence.is_none() && entry.facts == Some(*facts) && entry.checked + FRESH >= arrived => {
            failure
        }
        _ => wait(directory, topic, None),
    }
}

fn wait(directory: &Directory, topic: &Topic, create: Option<i32>) -> Blocked {
    let entry = directory.entry(topic);
    let is_untried = create.is_some() && entry.as_ref().is_some_and(|entry| !entry.tried_to_create);
    if is_untried || entry.as_ref().is_none_or(|entry| entry.checked.elapsed() > FRESH) {
        directory.ask(topic, create);
    }
    let absence =
        entry.filter(|entry| entry.facts.is_some() || directory.is_expected(topic)).and_then(|entry| entry.absence);
    let why = absence.map(|problem| problem.message).or_else(|| directory.outage());
    Blocked::Waiting(why.map(|why| format!("writes to `{topic}` are waiting: {why}")))
}

struct Lookup<'a> {
    job: &'a Job,
    directory: &'a Directory,
    known: &'a mut Vec<Known>,
    indexes: &'a mut HashMap<Topic, usize>,
    last_swept: &'a mut Option<Instant>,
    sink: &'a mut dyn Sink,
    origin: &'a Origin,
    arrived: Instant,
}

impl Lookup<'_> {
    /// Forgets the topics that are idle or gone, and says whether that has made room for another.
    fn make_room(&mut self) -> bool {
        let Self { job, directory, arrived, .. } = *self;
        // Every record that is over the limit comes here.
        if self.last_swept.is_some_and(|swept| arrived < swept + FRESH) {
            return false;
        }
        *self.last_swept = Some(arrived);
        self.known.retain(|Known { topic, last_used, .. }| {
            // The record in hand may have a copy for it that the sink has yet to get.
            let is_gone =
                || *last_used < arrived && directory.entry(topic).is_some_and(|entry| entry.absence.is_some());
            let is_unused = !directory.is_expected(topic) && (*last_used + IDLE <= arrived || is_gone());
            let is_forgotten = is_unused && self.sink.forget(topic);
            if is_forgotten {
                directory.remove_writer(topic);
            }
            !is_forgotten
        });
        *self.indexes = self.known.iter().enumerate().map(|(index, known)| (known.topic.clone(), index)).collect();
        self.known.len() < job.limits.topics.get() as usize
    }

    fn find(&mut self, topic: &Topic) -> Result<usize, Blocked> {
        let Self { job, directory, .. } = *self;
        let revision = directory.revision();
        if let Some(&index) = self.indexes.get(topic) {
            let known = &mut self.known[index];
            if std::mem::replace(&mut known.revision, revision) != revision {
                known.facts = directory.entry(topic).and_then(|entry| entry.facts).unwrap_or(known.facts);
            }
            return Ok(index);
        }

        allowed(job, topic)?;
        let (is_expected, limit) = (directory.is_expected(topic), job.limits.topics);
        if self.known.len() >= limit.get() as usize && !is_expected && !self.make_room() {
            let error = format!("`{topic}` would be one destination more than `limits.topics` ({limit})");
            return Err(failed(Cause::TopicLimit, &error, Some(topic)));
        }
        let source_partitions = self.origin.partition_count.map_or(-1, |count| count as i32);
        let create = (job.routing.unknown_topic == UnknownTopic::Create).then_some(source_partitions);
        let Some(entry) = directory.entry(topic) else { return Err(wait(directory, topic, create)) };
        let is_final = entry.checked + FRESH >= self.arrived && (create.is_none() || entry.tried_to_create);
        match (entry.facts, entry.absence) {
            (Some(facts), _) => {
                self.indexes.insert(topic.clone(), self.known.len());
                self.known.push(Known { topic: topic.clone(), facts, revision, turn: 0, last_used: self.arrived });
                directory.add_writer(topic);
                Ok(self.known.len() - 1)
            }
            (None, Some(absence)) if is_final && !is_expected => {
                Err(failed(Cause::UnknownTopic, &absence.message, Some(topic)))
            }
            _ => Err(wait(directory, topic, create)),
        }
    }
}

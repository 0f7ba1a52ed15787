//! `router dlq`: finds a job's own dead letters in their topic, to list them or to route them again.

mod list;
mod place;
mod ports;
mod replay;

use std::collections::BTreeMap;

use router_config::{End, Job, KafkaInput, Time};
use router_core::{Problem, Selection, StoredLetter, Topic, TopicPartition};
use router_kafka::StoredOffsets;
use serde::{Deserialize, Serialize};

pub use self::list::list_dead_letters;
use self::place::Place;
pub use self::replay::replay_dead_letters;

/// What `--cause` and `--since` ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    /// Unix milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    since: Option<i64>,
}

impl Filter {
    pub fn new(cause: Option<String>, since: Option<Time>) -> Self {
        Self { cause, since: since.map(|time| time.0) }
    }

    /// The narrowest that takes this letter.
    fn of(letter: &StoredLetter<'_>) -> Self {
        Self { cause: letter.fact("cause").map(String::from), since: letter.record.timestamp }
    }

    /// Whether it takes every letter that the other takes.
    fn covers(&self, other: &Self) -> bool {
        (self.cause.is_none() || self.cause == other.cause) && self.since <= other.since
    }
}

/// A job's dead-letter topic, and how far it has been replayed.
struct Letters {
    topic: Topic,
    /// Reads it up to where it ends at the start, in the group of the replays if the job has one of its own.
    input: KafkaInput,
    stored: StoredOffsets,
    places: BTreeMap<TopicPartition, Place>,
    /// The job's own input, if that is Kafka.
    source: Option<KafkaInput>,
}

impl Letters {
    fn find(job: &Job) -> Result<Self, Problem> {
        let Some((dead_letter, connection)) = job.dead_letter.as_ref().zip(job.dead_letter_connection()) else {
            return Err(Problem::invalid("this job has no dead-letter topic")
                .help("give the config that has `dead_letter.topic`"));
        };
        let (topic, source) = (dead_letter.topic.clone(), job.kafka_input().cloned());
        let mut input = KafkaInput::plain(connection, Selection::Topics(vec![topic.clone()]));
        // A static member would stay in the group, and keep the next replay out.
        input.connection.properties.retain(|property| property.name != "group.instance.id");
        (input.group, input.end) =
            (dead_letter.group.as_ref().map(|group| format!("{group}.replay")), Some(End::Current));
        let stored = StoredOffsets::read(&input)?;
        let places = stored.partitions.iter().map(|(key, standing)| Ok((key.clone(), Place::read(standing)?)));
        Ok(Self { topic, input, places: places.collect::<Result<_, Problem>>()?, stored, source })
    }

    fn rival(&self) -> Problem {
        let group = self.input.group.as_deref().unwrap_or_default();
        Problem::failed(format!("another replay is running, in the group `{group}`"))
            .help("wait for it; one that has crashed stays in the group for `session.timeout.ms`")
    }

    /// Once this replay is in its group, no other can store its place, but one may have done so until then.
    fn require_own_place(&self) -> Result<(), Problem> {
        let stored = StoredOffsets::read(&self.input)?.partitions;
        let is_own = |(key, own): (_, &String)| stored.get(key).is_some_and(|standing| standing.metadata == *own);
        if self.input.offset_metadata.iter().all(is_own) { Ok(()) } else { Err(self.rival()) }
    }

    /// Whether the replay's place is past all that was there at its start.
    fn are_all_passed(&self) -> Result<bool, Problem> {
        let now = StoredOffsets::read(&self.input)?.partitions;
        Ok(self
            .stored
            .partitions
            .iter()
            .all(|(key, then)| now.get(key).is_some_and(|it| it.committed >= Some(then.end))))
    }

    /// A letter that names no group belongs to every job that reads its source topic.
    fn is_own(&self, letter: &StoredLetter<'_>) -> bool {
        match (letter.fact("group"), &self.source) {
            (Some(group), source) => source.as_ref().is_some_and(|source| source.group.as_deref() == Some(&group)),
            (None, Some(source)) => source.selection.includes(&letter.source.topic),
            (None, None) => true,
        }
    }

    fn is_replayed(&self, partition: &TopicPartition, letter: &StoredLetter<'_>) -> bool {
        self.places.get(partition).is_some_and(|place| letter.record.offset < place.end_for(&Filter::of(letter)))
    }
}

//! A group's offsets as an operator sees and moves them, from outside the group.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::RDKafkaErrorCode as Code;
use router_config::{KafkaInput, Time};
use router_core::{Position, Problem, Selection, Topic, TopicPartition, state_topic};

use super::client::{self, Consumer, PATIENCE};
use super::native::{self, Member};
use super::offsets::{self, OffsetMetadata, Offsets};

pub struct StoredOffsets {
    consumer: Arc<Consumer>,
    /// Without one, nothing is stored.
    group: Option<String>,
    /// Those that the input selects.
    pub partitions: BTreeMap<TopicPartition, Standing>,
}

pub struct Standing {
    pub first: i64,
    /// As a reader of committed records sees it.
    pub end: i64,
    pub committed: Option<i64>,
    pub metadata: String,
}

impl StoredOffsets {
    pub fn read(input: &KafkaInput) -> Result<Self, Problem> {
        let (consumer, _) = offsets::connect(input, 0)?;
        let counts = offsets::required_counts(&consumer, &input.selection)?;
        let all = counts.iter().flat_map(|(topic, &count)| (0..count as i32).map(move |number| (topic, number)));
        let mut keys: Vec<_> =
            all.map(|(topic, partition)| TopicPartition { topic: topic.clone(), partition }).collect();
        if let Selection::Partitions(specs) = &input.selection {
            keys.retain(|key| specs.iter().any(|spec| (&spec.topic, spec.partition) == (&key.topic, key.partition)));
        }
        let unanswered = |error| offsets::unanswered(&consumer, &error);
        // In this order, so that a group which is moving cannot seem to be out of range.
        let firsts = offsets::at(&consumer, &keys, Offset::Beginning).map_err(unanswered)?;
        let stored =
            offsets::stored_list(&consumer, if input.group.is_some() { &keys } else { &[] }).map_err(unanswered)?;
        let ends = offsets::at(&consumer, &keys, Offset::End).map_err(unanswered)?;
        let stored = stored.elements();
        let stored: BTreeMap<_, _> = stored.iter().map(|it| ((it.topic(), it.partition()), it)).collect();
        let standing = |key: &TopicPartition| {
            let stored = stored.get(&(key.topic.as_str(), key.partition));
            Standing {
                first: firsts.get(key).copied().unwrap_or(0),
                end: ends.get(key).copied().unwrap_or(0),
                committed: stored.and_then(|it| it.offset().to_raw()).filter(|offset| *offset >= 0),
                metadata: stored.map(|it| it.metadata().to_owned()).unwrap_or_default(),
            }
        };
        let partitions = keys.iter().map(|key| (key.clone(), standing(key))).collect();
        Ok(Self { consumer: Arc::clone(&consumer), group: input.group.clone(), partitions })
    }

    pub fn members(&self) -> Result<Vec<Member>, Problem> {
        let Some(group) = &self.group else { return Ok(Vec::new()) };
        native::members(self.consumer.client(), group, PATIENCE)
            .map_err(|code| client::unanswered(format!("Kafka does not describe the group `{group}`: {code}")))
    }

    /// That of each partition's first record at or after the time, or else its end.
    pub fn at_time(&self, time: Time) -> Result<Offsets, Problem> {
        let keys: Vec<_> = self.partitions.keys().cloned().collect();
        let found = offsets::at(&self.consumer, &keys, Offset::Offset(time.0));
        let found = found.map_err(|error| offsets::unanswered(&self.consumer, &error))?;
        Ok(self.partitions.iter().map(|(key, it)| (key.clone(), found.get(key).copied().unwrap_or(it.end))).collect())
    }

    /// The topic that holds the group's state for a source topic, with its partition count, if there is one.
    pub fn state_topic(&self, source: &Topic) -> Result<Option<(Topic, u32)>, Problem> {
        let Some(group) = &self.group else { return Ok(None) };
        match offsets::partition_counts(&self.consumer, &Selection::Topics(vec![state_topic(group, source)])) {
            Ok(mut counts) => Ok(counts.pop_first()),
            // A job that may not see such a topic has no state.
            Err((Some(_), _)) => Ok(None),
            Err((None, problem)) => Err(problem),
        }
    }

    /// Returns false, and stores nothing, if the group has members. The broker sees to that, so none can slip in.
    pub fn commit(&self, positions: &[Position], metadata: &OffsetMetadata) -> Result<bool, Problem> {
        let commit = || self.consumer.commit(&offsets::commit_list(positions, metadata)?, CommitMode::Sync);
        let Err(error) = offsets::once_settled(commit) else { return Ok(true) };
        match error.rdkafka_error_code() {
            Some(
                Code::UnknownMemberId | Code::IllegalGeneration | Code::RebalanceInProgress | Code::StaleMemberEpoch,
            ) => Ok(false),
            _ => {
                Err(Problem::failed(format!("cannot store the offsets: {}", offsets::explain(&self.consumer, &error)))
                    .help("check the cluster's health, and that this principal may read the group and its topics"))
            }
        }
    }
}

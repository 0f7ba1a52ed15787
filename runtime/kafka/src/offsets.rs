//! Blocking questions about the partitions of the input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use router_config::KafkaInput;
use router_core::{Position, Problem, Selection, Topic, TopicPartition};
use router_protocol::messages::TopicId;
use tracing::info;

use super::client::{self, Consumer, Inbox, PATIENCE};
use super::{native, properties};

/// It leaves out the partitions that have no such offset.
pub type Offsets = BTreeMap<TopicPartition, i64>;

pub fn list<'a>(partitions: impl IntoIterator<Item = (&'a TopicPartition, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (TopicPartition { topic, partition }, offset) in partitions {
        list.add_partition_offset(topic.as_str(), *partition, offset)?;
    }
    Ok(list)
}

/// What is committed beside each offset.
pub type OffsetMetadata = BTreeMap<TopicPartition, String>;

pub fn commit_list(positions: &[Position], metadata: &OffsetMetadata) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for position in positions {
        let mut element = list.add_partition(position.topic.as_str(), position.partition);
        element.set_offset(Offset::Offset(position.offset))?;
        if let Some(metadata) = metadata.get(&position.topic_partition()) {
            element.set_metadata(metadata);
        }
    }
    Ok(list)
}

pub fn partitions(list: &TopicPartitionList) -> Vec<TopicPartition> {
    list.elements()
        .iter()
        .filter_map(|element| {
            Some(TopicPartition { topic: element.topic().parse().ok()?, partition: element.partition() })
        })
        .collect()
}

fn offsets(list: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for element in list.elements() {
        element.error()?;
        if let (Ok(topic), Offset::Offset(offset)) = (element.topic().parse(), element.offset()) {
            offsets.insert(TopicPartition { topic, partition: element.partition() }, offset);
        }
    }
    Ok(offsets)
}

/// Asks again while a coordinator or a leader is still taking up its work, as on a new cluster.
pub fn once_settled<T>(ask: impl Fn() -> KafkaResult<T>) -> KafkaResult<T> {
    use RDKafkaErrorCode::{
        CoordinatorLoadInProgress, CoordinatorNotAvailable, FencedLeaderEpoch, LeaderNotAvailable, NotCoordinator,
        NotLeaderForPartition, OffsetNotAvailable, UnknownLeaderEpoch,
    };
    let deadline = Instant::now() + PATIENCE;
    loop {
        let answer = ask();
        let is_unsettled = matches!(
            answer.as_ref().err().and_then(KafkaError::rdkafka_error_code),
            Some(
                NotCoordinator
                    | CoordinatorNotAvailable
                    | CoordinatorLoadInProgress
                    | NotLeaderForPartition
                    | LeaderNotAvailable
                    | OffsetNotAvailable
                    | FencedLeaderEpoch
                    | UnknownLeaderEpoch
            )
        );
        if !is_unsettled || Instant::now() >= deadline {
            return answer;
        }
        thread::sleep(Duration::from_millis(100));
    }
}

/// `when` is `Beginning`, `End`, or a time as an `Offset`.
pub fn at(consumer: &Consumer, keys: &[TopicPartition], when: Offset) -> KafkaResult<Offsets> {
    if keys.is_empty() {
        return Ok(Offsets::new());
    }
    once_settled(|| offsets(&consumer.offsets_for_times(list(keys.iter().map(|key| (key, when)))?, PATIENCE)?))
}

pub fn stored(consumer: &Consumer, keys: &[TopicPartition]) -> KafkaResult<Offsets> {
    offsets(&stored_list(consumer, keys)?)
}

/// With each offset's metadata.
pub fn stored_list(consumer: &Consumer, keys: &[TopicPartition]) -> KafkaResult<TopicPartitionList> {
    if keys.is_empty() {
        return Ok(TopicPartitionList::new());
    }
    let ask = |patience| {
        once_settled(|| {
            let stored = consumer.committed_offsets(list(keys.iter().map(|key| (key, Offset::Invalid)))?, patience)?;
            offsets(&stored).map(|_| stored)
        })
    };
    match ask(PATIENCE / 2) {
        Err(error) if is_held_back(&error) => {
            info!(
                "waiting for the group's offsets, which Kafka holds back while another producer has them in an open transaction"
            );
            // The first use of groups on a cluster creates their topic, which also takes a while.
            ask(PATIENCE * 4)
        }
        answer => answer,
    }
}

/// librdkafka asks again for offsets that are in an open transaction, until its time is up.
pub fn is_held_back(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{OperationTimedOut, UnstableOffsetCommit};
    matches!(error.rdkafka_error_code(), Some(OperationTimedOut | UnstableOffsetCommit))
}

/// Where the partitions end with the records of open transactions, which the input's own clients cannot see.
pub fn uncommitted_ends(input: &KafkaInput, keys: &[TopicPartition]) -> Option<Offsets> {
    at(&*uncommitted_reader(input).ok()?, keys, Offset::End).ok()
}

pub fn uncommitted_reader(input: &KafkaInput) -> Result<Arc<Consumer>, Problem> {
    let mut config = properties::for_consumer(input, 0);
    config.set("isolation.level", "read_uncommitted");
    let reader: Arc<Consumer> = client::create(&input.connection, &config, Inbox::quiet())?;
    client::reach(reader.client(), &input.connection, || poll(&reader))?;
    Ok(reader)
}

pub type TopicIds = BTreeMap<Topic, TopicId>;

/// It leaves out the topics whose id the cluster does not give. An error says why there was no answer.
pub fn topic_ids<'a>(consumer: &Consumer, topics: impl IntoIterator<Item = &'a Topic>) -> Result<TopicIds, String> {
    let topics: Vec<_> = topics.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
    if topics.is_empty() {
        return Ok(TopicIds::new());
    }
    match native::describe(consumer.client(), &topics, Duration::from_secs(2)) {
        Ok(described) => Ok(described.into_iter().filter_map(|(topic, it)| Some((topic, it.ok()?.id?))).collect()),
        Err(RDKafkaErrorCode::UnsupportedFeature | RDKafkaErrorCode::UnsupportedVersion) => Ok(TopicIds::new()),
        Err(code) => Err(format!("Kafka does not say whether the input's topics were made again: {code}")),
    }
}

/// A consumer that joins no group, and its cluster's id. `prefetch` is in bytes.
pub fn connect(input: &KafkaInput, prefetch: usize) -> Result<(Arc<Consumer>, Option<String>), Problem> {
    let config = properties::for_consumer(input, prefetch);
    let consumer: Arc<Consumer> = client::create(&input.connection, &config, Inbox::quiet())?;
    let cluster_id = client::reach(consumer.client(), &input.connection, || poll(&consumer))?;
    Ok((consumer, cluster_id))
}

pub fn unanswered(consumer: &Consumer, error: &KafkaError) -> Problem {
    let help = match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::GroupAuthorizationFailed) => "allow this principal to read the group",
        _ => "check that every broker is up, and can be reached at the address in its `advertised.listeners`",
    };
    Problem::failed(format!("cannot read the input's offsets: {}", explain(consumer, error))).help(help)
}

pub fn explain(consumer: &Consumer, error: &KafkaError) -> String {
    poll(consumer);
    consumer.context().explain(error)
}

/// Serves the errors and logs of a consumer that reads nothing.
pub fn poll(consumer: &Consumer) {
    for _ in 0..64 {
        consumer.poll(Duration::ZERO);
    }
}

/// How many partitions each selected topic has. An error comes with the topic that is missing, if one is.
pub fn partition_counts(
    consumer: &Consumer,
    selection: &Selection,
) -> Result<BTreeMap<Topic, u32>, (Option<Topic>, Problem)> {
    let mut names: Vec<Option<&Topic>> = match selection {
        Selection::Topics(topics) => topics.iter().map(Some).collect(),
        Selection::Partitions(partitions) => partitions.iter().map(|partition| Some(&partition.topic)).collect(),
        Selection::Pattern(_) => vec![None],
    };
    names.sort();
    names.dedup();
    let unanswered = |why: String| (None, client::unanswered(format!("Kafka does not describe the input: {why}")));
    let mut counts = BTreeMap::new();
    for name in names {
        let metadata = consumer
            .fetch_metadata(name.map(Topic::as_str), PATIENCE)
            .map_err(|error| unanswered(explain(consumer, &error)))?;
        for found in metadata.topics() {
            let Some(topic) = found.name().parse().ok().filter(|topic| selection.includes(topic)) else { continue };
            match found.error().map(RDKafkaErrorCode::from) {
                None => _ = counts.insert(topic, found.partitions().len() as u32),
                Some(_) if name.is_none() => {}
                Some(code) => {
                    return Err(client::absence(&topic, code)
                        .map_or(unanswered(code.to_string()), |problem| (Some(topic), problem)));
                }
            }
        }
    }
    Ok(counts)
}

/// The same, with a remedy for a topic that is missing.
pub fn required_counts(consumer: &Consumer, selection: &Selection) -> Result<BTreeMap<Topic, u32>, Problem> {
    partition_counts(consumer, selection).map_err(|(missing, problem)| match missing {
        Some(topic) => client::suggest(consumer.client(), &topic, problem, "create it, or correct the name"),
        None => problem,
    })
}

/// The error for an offset that the partition does not hold.
pub fn out_of_range(TopicPartition { topic, partition }: &TopicPartition, offset: i64, low: i64, high: i64) -> Problem {
    let message = if offset < low {
        format!(
            "offsets {offset} to {} of `{topic}` partition {partition} were deleted before they were routed",
            low - 1
        )
    } else {
        format!(
            "`{topic}` partition {partition} ends at offset {high}, before offset {offset}, where reading should resume"
        )
    };
    Problem::failed(message)
        .help(format!("set `input.kafka.out_of_range: skip` to go on at its first record, offset {low}"))
}

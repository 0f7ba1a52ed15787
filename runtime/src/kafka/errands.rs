//! What a consumer has its clerk do.
//!
//! Commits are synchronous, because librdkafka does not report the outcome of other manual ones.

use std::thread;
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::client::Consumer;
use super::offsets::{self, Key, Offsets, TopicIds};
use crate::flow::{Claim, Topic};

pub struct Commit {
    pub offsets: Vec<(Claim, Key, i64)>,
    /// Those of the topics as they were read.
    pub ids: TopicIds,
}

pub enum Done {
    Commit(Commit, KafkaResult<()>),
    /// Nothing was committed, because this topic is no longer the one that was read.
    Replaced(Topic),
    /// Nothing was committed, because that could not be ruled out.
    Unchecked(String),
    /// With the partitions that were asked about.
    FetchStored(Vec<Key>, KafkaResult<Offsets>, TopicIds),
}

impl Commit {
    /// librdkafka reads on in a new topic at the old one's offset. That must never be committed.
    pub fn replaced_topic(&self, consumer: &Consumer) -> Result<Option<Topic>, String> {
        let current = offsets::topic_ids(consumer, self.ids.keys());
        current.and_then(|current| first_replaced(&self.ids, &current)).inspect_err(pause)
    }

    pub fn list(&self) -> KafkaResult<TopicPartitionList> {
        offsets::list(self.offsets.iter().map(|(_, key, offset)| (key, Offset::Offset(*offset))))
    }
}

fn first_replaced(read: &TopicIds, current: &TopicIds) -> Result<Option<Topic>, String> {
    if let Some((topic, _)) = current.iter().find(|(topic, id)| read.get(*topic) != Some(id)) {
        return Ok(Some(topic.clone()));
    }
    match read.keys().find(|topic| !current.contains_key(*topic)) {
        Some(topic) => Err(format!("Kafka does not describe `{topic}`, which may have been deleted or made again")),
        None => Ok(None),
    }
}

/// So that the retry which follows a failure does not spin.
pub fn pause<E>(_: &E) {
    thread::sleep(Duration::from_millis(50));
}

/// Without `stores`, the topics are only checked.
pub fn commit(consumer: &Consumer, commit: Commit, stores: bool) -> Done {
    match commit.replaced_topic(consumer) {
        Ok(None) => {}
        Ok(Some(topic)) => return Done::Replaced(topic),
        Err(why) => return Done::Unchecked(why),
    }
    let result = if stores { commit.list().and_then(|list| consumer.commit(&list, CommitMode::Sync)) } else { Ok(()) };
    Done::Commit(commit, result.inspect_err(pause))
}

pub fn fetch_stored(consumer: &Consumer, keys: Vec<Key>) -> Done {
    // Without an answer, the plan's serve.
    let ids = offsets::topic_ids(consumer, keys.iter().map(|(topic, _)| topic)).unwrap_or_default();
    let stored = offsets::stored(consumer, &keys).inspect_err(pause);
    Done::FetchStored(keys, stored, ids)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_that_is_left_out_of_the_answer_does_not_pass_for_the_same() {
        let topic: Topic = "trades".parse().unwrap();
        let with_id = |id| TopicIds::from([(topic.clone(), (0, id))]);

        assert_eq!(first_replaced(&with_id(1), &with_id(1)), Ok(None));
        assert_eq!(first_replaced(&with_id(1), &with_id(2)), Ok(Some(topic.clone())));
        assert!(first_replaced(&with_id(1), &TopicIds::new()).is_err());
    }
}

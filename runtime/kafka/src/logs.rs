//! Partitions that the router reads whole, for its own use: those of the tables and of the state.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use router_config::{Connection, KafkaInput};
use router_core::{Problem, Selection, TopicPartition};

use super::client::{PATIENCE, unanswered};
use super::{InputTopics, native, offsets};

pub struct Logs {
    pub topics: Arc<InputTopics>,
    /// The offsets that each holds now. They include open transactions, behind which committed records may lie.
    pub spans: BTreeMap<TopicPartition, Range<i64>>,
}

impl Logs {
    pub fn find(connection: &Connection, selection: Selection) -> Result<Self, Problem> {
        // What retention has deleted is skipped, and is no longer part of a table.
        let input = KafkaInput::plain(connection, selection);
        let (topics, reader) = (InputTopics::make(&input)?, offsets::uncommitted_reader(&input)?);
        // The brokers would refuse each fetch for ever, which looks like an outage.
        let names = topics.partition_counts();
        let described = native::describe(reader.client(), &names.keys().collect::<Vec<_>>(), PATIENCE);
        for (topic, description) in described.unwrap_or_default() {
            if description.is_ok_and(|description| description.may_read == Some(false)) {
                let problem = Problem::failed(format!("the cluster's ACLs refuse reading the topic `{topic}`"));
                return Err(problem.help("allow this principal to read it"));
            }
        }
        let partitions = topics.partitions();
        let ends = offsets::at(&reader, &partitions.keys().cloned().collect::<Vec<_>>(), Offset::End);
        let ends = ends.map_err(|error| unanswered(offsets::explain(&reader, &error)))?;
        let span = |(key, known): (TopicPartition, super::input_topics::Partition)| match ends.get(&key) {
            Some(&end) => Ok((key, known.first..end)),
            None => Err(unanswered(format!("Kafka does not say where {key} ends"))),
        };
        Ok(Self { spans: partitions.into_iter().map(span).collect::<Result<_, _>>()?, topics })
    }
}

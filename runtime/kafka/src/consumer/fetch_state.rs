//! How far an assigned partition is read, on either data path.

use router_core::{Fetched, Origin, TopicPartition};
use router_protocol::messages::TopicId;

use crate::native::Queue;

pub struct FetchState {
    pub topic_id: Option<TopicId>,
    pub partition_count: Option<u32>,
    pub end: Option<i64>,
    /// False once it is revoked or has reached its end, and while it rewinds.
    pub is_reading: bool,
    pub is_rewinding: bool,
    /// The router has paused it in librdkafka, and must resume it there.
    pub is_paused: bool,
    /// The worker has forgotten it, and librdkafka has yet to revoke it.
    pub is_lost: bool,
    /// The offset after the last record that was read.
    pub next: Option<i64>,
    /// No record before this offset will be needed again.
    pub done: Option<i64>,
    pub _queue: Queue,
}

/// What came in place of a record.
pub enum Interruption {
    AtEnd(TopicPartition),
    OutOfRange(TopicPartition, i64),
    Outage(String),
}

impl FetchState {
    pub fn origin(&self, partition: &TopicPartition) -> Origin {
        let (topic, partition_count) = (partition.topic.clone(), self.partition_count);
        Origin { topic, partition: Some(partition.partition), partition_count }
    }

    /// `out_of_range: skip` has gone back, perhaps into another topic of the same name.
    pub fn restart(&mut self, offset: i64) -> Fetched {
        (self.topic_id, self.next, self.done) = (None, Some(offset), None);
        Fetched::Restarted(offset)
    }

    pub fn is_at_end(&self) -> bool {
        self.end.is_some() && self.next >= self.end
    }
}

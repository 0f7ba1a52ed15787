//! Turns the messages that librdkafka has fetched for one partition into batches.

use anyhow::{Result, bail};
use rdkafka::error::RDKafkaErrorCode as Code;
use router_core::{Batch, Fetched, Origin, Problem, TopicPartition};

use crate::native::{LOOKAHEAD, Message, Queue, TopicId, warm};
use crate::wire;

/// How far an assigned partition is read.
pub struct FetchState {
    pub topic_id: Option<TopicId>,
    pub partition_count: Option<u32>,
    pub end: Option<i64>,
    /// False once it is revoked or has reached its end, and while it rewinds.
    pub is_reading: bool,
    pub is_rewinding: bool,
    pub is_paused: bool,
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
    pub fn read(
        &mut self,
        partition: &TopicPartition,
        mut messages: &[Message<'_>],
        fetched: &mut Vec<(TopicPartition, Fetched)>,
        interruptions: &mut Vec<Interruption>,
    ) -> Result<()> {
        let mut give = |item| fetched.push((partition.clone(), item));
        while let Some(first) = messages.first().filter(|_| self.is_reading) {
            let (offset, is_record_or_end) = (first.offset(), matches!(first.error(), None | Some(Code::PartitionEOF)));
            if is_record_or_end && self.next.is_some_and(|next| offset < next) {
                // `out_of_range: skip` went back.
                (self.topic_id, self.next, self.done) = (None, Some(offset), None);
                give(Fetched::Restarted(offset));
            }
            let mut taken = 1;
            match (first.error(), self.end) {
                (_, Some(end)) if is_record_or_end && offset >= end => {
                    give(Fetched::Reached(*self.next.insert(self.next.map_or(end, |next| next.max(end)))));
                }
                (None, _) => {
                    let (batch, damage) = self.take_batch(partition, messages);
                    taken = batch.len() as usize;
                    if taken > 0 {
                        give(Fetched::Records(batch));
                    }
                    if let Some(offset) = damage {
                        bail!(unreadable(partition, &format!("the headers at offset {offset} are damaged")));
                    }
                }
                (Some(Code::PartitionEOF), _) => give(Fetched::Reached(*self.next.insert(offset))),
                (Some(code), _) => interruptions.push(self.explain(partition, code, first)?),
            }
            messages = &messages[taken..];
            if self.end.is_some() && self.next >= self.end {
                self.is_reading = false;
                interruptions.push(Interruption::AtEnd(partition.clone()));
            }
        }
        Ok(())
    }

    /// Takes records from the front until a batch is full or something else comes, such as a damaged record, whose
    /// offset it then returns.
    fn take_batch(&mut self, partition: &TopicPartition, messages: &[Message<'_>]) -> (Batch, Option<i64>) {
        /// What a batch adds to a record's bytes.
        const LENGTHS_GUESS: usize = 32;
        let mut batch = Batch::new(Origin {
            topic: partition.topic.clone(),
            partition: Some(partition.partition),
            partition_count: self.partition_count,
        });
        let mean_size = messages.iter().map(Message::size).sum::<usize>() / messages.len();
        batch.reserve(messages.len(), mean_size + LENGTHS_GUESS);

        let (mut headers, end) = (Vec::new(), self.end.unwrap_or(i64::MAX));
        for (index, message) in messages.iter().enumerate() {
            if let Some(ahead) = messages.get(index + LOOKAHEAD) {
                warm(ahead.value().unwrap_or_default());
                warm(ahead.encoded_headers());
            }
            let offset = message.offset();
            let is_in_order = offset < end && self.next.is_none_or(|next| offset >= next);
            if batch.is_full() || message.error().is_some() || !is_in_order {
                break;
            }
            if wire::read_headers(message.encoded_headers(), &mut headers).is_none() {
                return (batch, Some(offset));
            }
            batch.push(offset, message.timestamp(), message.key(), message.value(), headers.drain(..));
            self.next = Some(offset.saturating_add(1));
        }
        (batch, None)
    }

    fn explain(&mut self, partition: &TopicPartition, code: Code, message: &Message<'_>) -> Result<Interruption> {
        let text = String::from_utf8_lossy(message.value().unwrap_or_default());
        match code {
            Code::AutoOffsetReset | Code::LogTruncation | Code::OffsetOutOfRange => {
                self.is_reading = false;
                Ok(Interruption::OutOfRange(partition.clone(), self.next.unwrap_or(message.offset())))
            }
            // After these, librdkafka may carry on past the records that it could not read.
            Code::BadMessage
            | Code::BadCompression
            | Code::InvalidMessage
            | Code::NotImplemented
            | Code::Underflow
            | Code::UnsupportedFeature
            | Code::UnsupportedCompressionType
            | Code::MessageSizeTooLarge
            | Code::CriticalSystemResource
            | Code::Fatal => bail!(unreadable(partition, &text)),
            _ => Ok(Interruption::Outage(format!("cannot read {partition}: {text}"))),
        }
    }
}

fn unreadable(partition: &TopicPartition, why: &str) -> Problem {
    Problem::failed(format!("cannot read {partition}: {why}"))
        .help("repair the partition, or move the group's offset past the damage to give those records up")
}

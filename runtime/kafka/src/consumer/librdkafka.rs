//! Turns the messages that librdkafka has fetched into batches.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use rdkafka::error::RDKafkaErrorCode as Code;
use router_core::{Batch, DAMAGE_HELP, Fetched, Problem, TopicPartition};

use super::fetch_state::{FetchState, Interruption};
use crate::native::{Message, Queue};
use crate::wire;

const MOST_RECORDS: usize = 512;

pub struct Messages {
    pub queue: Queue,
    /// The mean of the last that were read.
    record_bytes: usize,
}

impl Messages {
    pub fn new(queue: Queue) -> Self {
        Self { queue, record_bytes: usize::MAX }
    }

    /// What is in `fetched` when this fails was read before the error, and is good.
    pub fn read(
        &mut self,
        wanted_bytes: usize,
        assigned: &mut BTreeMap<TopicPartition, FetchState>,
        fetched: &mut Vec<(TopicPartition, Fetched)>,
        interruptions: &mut Vec<Interruption>,
    ) -> Result<()> {
        // Until something is read or nothing is left, because only an empty queue wakes the worker when it fills.
        while fetched.is_empty() && self.queue.len() > 0 {
            // What is read is copied before it counts against the budget, so large records come a few at a time.
            let count = (wanted_bytes / self.record_bytes).clamp(1, MOST_RECORDS);
            let messages = self.queue.take(count.min(self.queue.len()));
            self.record_bytes = (messages.iter().map(Message::size).sum::<usize>() / messages.len().max(1)).max(1);
            for run in messages.chunk_by(Message::is_in_partition_of) {
                let Some(partition) = run[0].topic_partition() else { continue };
                if let Some(state) = assigned.get_mut(&partition) {
                    state.read(&partition, run, fetched, interruptions)?;
                }
            }
        }
        Ok(())
    }
}

impl FetchState {
    fn read(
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
                give(self.restart(offset));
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
            if self.is_at_end() {
                self.is_reading = false;
                interruptions.push(Interruption::AtEnd(partition.clone()));
            }
        }
        Ok(())
    }

    /// Takes records from the front until a batch is full or something else comes, such as a damaged record, whose
    /// offset it then returns.
    fn take_batch(&mut self, partition: &TopicPartition, messages: &[Message<'_>]) -> (Batch, Option<i64>) {
        let (mut batch, mut headers) = (Batch::new(self.origin(partition)), Vec::new());
        let end = self.end.unwrap_or(i64::MAX);
        for message in messages {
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
    Problem::failed(format!("cannot read {partition}: {why}")).help(DAMAGE_HELP)
}

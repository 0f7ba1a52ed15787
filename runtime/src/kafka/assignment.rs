//! The partitions that one consumer holds: how far each is read, settled and committed.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::errands::Commit;
use super::native::{LOOKAHEAD, Message, Queue, TopicId, warm};
use super::offsets::Key;
use super::wire;
use crate::flow::{Batch, Claim, Input, Origin, Topic};
use crate::problem::Problem;

pub struct Held {
    pub key: Key,
    pub topic_id: Option<TopicId>,
    pub partition_count: Option<u32>,
    pub end: Option<i64>,
    /// False once it is revoked or has reached its end.
    pub is_reading: bool,
    pub is_rewinding: bool,
    pub is_paused: bool,
    pub is_disowned: bool,
    /// Its offset is to be committed again, although it has not moved.
    pub needs_renewal: bool,
    /// Where it begins if the group has stored nothing; `None` is its first record.
    pub first: Option<i64>,
    /// The offset after the last record that was read.
    pub next: Option<i64>,
    pub settled: Option<i64>,
    pub committed: Option<i64>,
    pub _queue: Queue,
}

#[derive(Default)]
pub struct Assignment {
    held: HashMap<Claim, Held>,
    claims: BTreeMap<Key, Claim>,
    issued: u64,
}

/// What the source must do about a run of messages.
pub enum Notice {
    AtEnd(Claim),
    OutOfRange(Key, i64),
    Outage(String),
}

impl Assignment {
    /// An empty one, which gives none of this one's claims again.
    pub fn successor(&self) -> Self {
        Self { issued: self.issued, ..Self::default() }
    }

    pub fn insert(&mut self, held: Held) -> Claim {
        self.issued += 1;
        let claim = Claim(self.issued);
        self.claims.insert(held.key.clone(), claim);
        self.held.insert(claim, held);
        claim
    }

    pub fn remove(&mut self, claim: Claim) -> Option<Held> {
        self.held.remove(&claim).inspect(|held| _ = self.claims.remove(&held.key))
    }

    pub fn claim(&self, key: &Key) -> Option<Claim> {
        self.claims.get(key).copied()
    }

    pub fn get(&self, claim: Claim) -> Option<&Held> {
        self.held.get(&claim)
    }

    pub fn get_mut(&mut self, claim: Claim) -> Option<&mut Held> {
        self.held.get_mut(&claim)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Held> {
        self.held.values_mut()
    }

    pub fn claims(&self) -> impl Iterator<Item = Claim> {
        self.claims.values().copied()
    }

    pub fn uncommitted(&self) -> Commit {
        let behind = || self.claims().map(|claim| (claim, &self.held[&claim])).filter(|(_, held)| held.needs_commit());
        Commit {
            offsets: behind().filter_map(|(claim, held)| Some((claim, held.key.clone(), held.settled?))).collect(),
            ids: behind().filter_map(|(_, held)| Some((held.key.0.clone(), held.topic_id?))).collect(),
        }
    }

    /// What the group has, unless someone else has committed.
    pub fn stored_offsets(&self) -> BTreeMap<Key, Option<i64>> {
        self.held.values().filter(|held| !held.is_rewinding).map(|held| (held.key.clone(), held.committed)).collect()
    }

    /// Gives every partition a new claim, which reads nothing until it has been told where to begin.
    pub fn start_over(&mut self) {
        for held in std::mem::take(&mut self.held).into_values() {
            self.insert(Held { is_reading: false, is_rewinding: true, next: None, settled: None, ..held });
        }
    }

    pub fn rewinding(&self) -> Vec<Key> {
        self.held.values().filter(|held| held.is_rewinding).map(|held| held.key.clone()).collect()
    }

    /// Nothing more of this topic will be committed.
    pub fn disown(&mut self, topic: &Topic) {
        self.held.values_mut().filter(|held| held.key.0 == *topic).for_each(|held| held.is_disowned = true);
    }

    /// Turns messages of one partition into inputs.
    pub fn read(&mut self, run: &[Message<'_>], inputs: &mut Vec<Input>, notices: &mut Vec<Notice>) -> Result<()> {
        let key = run.first().and_then(|first| Some((first.topic()?.parse().ok()?, first.partition())));
        let Some(mut claim) = key.and_then(|key| self.claim(&key)) else { return Ok(()) };
        let mut rest = run;
        while let (Some(first), Some(held)) = (rest.first(), self.held.get_mut(&claim).filter(|held| held.is_reading)) {
            let is_record_or_end = matches!(first.error(), None | Some(Code::PartitionEOF));
            if is_record_or_end && held.next.is_some_and(|next| first.offset() < next) {
                // `out_of_range: skip` went back. A ledger only moves forward, so this starts a new one.
                let restarted =
                    self.remove(claim).map(|held| Held { topic_id: None, next: None, settled: None, ..held });
                claim = restarted.map_or(claim, |held| self.insert(held));
                continue;
            }
            let taken = match first.error() {
                _ if is_record_or_end && held.end.is_some_and(|end| first.offset() >= end) => {
                    held.next = held.next.max(held.end);
                    inputs.extend(held.next.map(|next| Input::Reached(claim, next)));
                    0
                }
                None => held.take_batch(claim, rest, inputs)?,
                Some(Code::PartitionEOF) => {
                    held.next = Some(first.offset());
                    inputs.push(Input::Reached(claim, first.offset()));
                    1
                }
                Some(code) => {
                    notices.push(held.explain(code, first)?);
                    1
                }
            };
            rest = &rest[taken..];
            if held.end.is_some() && held.next >= held.end {
                held.is_reading = false;
                notices.push(Notice::AtEnd(claim));
            }
        }
        Ok(())
    }
}

impl Held {
    pub fn is_behind(&self) -> bool {
        !self.is_disowned && self.settled.is_some() && self.settled != self.committed
    }

    /// Nothing waits for a renewal: without it, no record is read twice.
    fn needs_commit(&self) -> bool {
        self.is_behind() || (!self.is_disowned && self.settled.is_some() && self.needs_renewal)
    }

    /// Takes records from the front of `messages` until a batch is full or something else comes.
    fn take_batch(&mut self, claim: Claim, messages: &[Message<'_>], inputs: &mut Vec<Input>) -> Result<usize> {
        /// What a batch adds to a record's bytes.
        const LENGTHS_GUESS: usize = 32;
        let (topic, partition) = &self.key;
        let mut batch = Batch::new(Origin {
            topic: topic.clone(),
            partition: Some(*partition),
            partition_count: self.partition_count,
        });
        batch.reserve(
            messages.len(),
            messages.iter().map(Message::size).sum::<usize>() / messages.len() + LENGTHS_GUESS,
        );

        let (mut result, mut headers, end) = (Ok(()), Vec::new(), self.end.unwrap_or(i64::MAX));
        for (index, message) in messages.iter().enumerate() {
            if let Some(ahead) = messages.get(index + LOOKAHEAD) {
                warm(ahead.value().unwrap_or_default());
                warm(ahead.encoded_headers());
            }
            let offset = message.offset();
            if batch.is_full()
                || message.error().is_some()
                || offset >= end
                || self.next.is_some_and(|next| offset < next)
            {
                break;
            }
            if wire::read_headers(message.encoded_headers(), &mut headers).is_none() {
                result = Err(self.unreadable(&format!("the headers at offset {offset} are damaged")));
                break;
            }
            batch.push(offset, message.timestamp(), message.key(), message.value(), headers.drain(..));
            self.next = Some(offset.saturating_add(1));
        }
        let taken = batch.len() as usize;
        if taken > 0 {
            inputs.push(Input::Records(claim, batch));
        }
        result?;
        Ok(taken)
    }

    fn explain(&self, code: Code, message: &Message<'_>) -> Result<Notice> {
        let text = String::from_utf8_lossy(message.value().unwrap_or_default());
        let (topic, partition) = &self.key;
        match code {
            Code::AutoOffsetReset | Code::LogTruncation | Code::OffsetOutOfRange => {
                Ok(Notice::OutOfRange(self.key.clone(), self.next.unwrap_or(message.offset())))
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
            | Code::Fatal => bail!(self.unreadable(&text)),
            _ => Ok(Notice::Outage(format!("cannot read `{topic}` partition {partition}: {text}"))),
        }
    }

    fn unreadable(&self, why: &str) -> Problem {
        let (topic, partition) = &self.key;
        Problem::failed(format!("cannot read `{topic}` partition {partition}: {why}"))
            .help("repair the partition, or move the group's offset past the damage to give those records up")
    }
}

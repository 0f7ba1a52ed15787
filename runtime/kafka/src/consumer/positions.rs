//! Finds where partitions must be read from, away from the worker's thread: after an assignment, after a rewind,
//! and when an offset is out of range.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult};
use router_core::{AssignedPartition, Event, GroupEvent, PATIENCE, Problem, ReadEvent, TopicPartition};

use super::KafkaConsumer;
use super::group::PendingRebalance;
use crate::client::{Consumer, Rebalance};
use crate::offsets::{self, Offsets, TopicIds};

/// So that the retry which follows a failure does not spin.
const RETRY: Duration = Duration::from_millis(50);

pub enum Located {
    Assigned(Vec<TopicPartition>, Offsets, TopicIds),
    /// Those that could not seek yet are left out.
    Rewound(Vec<AssignedPartition>),
    OutOfRange(Problem),
    Unanswered(KafkaError),
}

impl KafkaConsumer {
    /// Starts the next call, if one is needed.
    pub(super) fn locate(&mut self, is_committing: bool) {
        let client = Arc::clone(&self.client);
        if let Some((partition, offset)) = self.out_of_range.take() {
            return self.calls.call(move || Located::OutOfRange(explain_out_of_range(&client, &partition, offset)));
        }
        if let Some(PendingRebalance::Assign(partitions)) = &self.rebalance {
            let partitions = partitions.clone();
            if !is_committing {
                self.calls.call(move || fetch_stored(&client, partitions).unwrap_or_else(unanswered));
            }
            return;
        }
        if !self.is_stopped {
            let rewinding = self.assigned.iter().filter(|(_, state)| state.is_rewinding);
            let rewinding: Vec<_> = rewinding.map(|(partition, state)| (partition.clone(), state.done)).collect();
            if !rewinding.is_empty() {
                let seeks = self.batches.is_none();
                self.calls.call(move || rewind(&client, rewinding, seeks).unwrap_or_else(unanswered));
            }
        }
    }

    pub(super) fn hear_located(&mut self, located: Located, events: &mut Vec<Event>) -> Result<()> {
        let failing_since = self.group_trouble.take().map_or(Instant::now(), |(since, _)| since);
        match located {
            Located::Assigned(partitions, stored, ids) => {
                self.rebalance = None;
                self.follow_member_id(events)?;
                Rebalance::Assign(self.assign(&partitions, &stored, &ids, events)?).answer(&self.client)?;
                self.joining_since = None;
                self.topics.orphans.note_assignment();
                self.announce("assigned", &partitions);
            }
            Located::Rewound(mut partitions) => {
                partitions.retain(|rewound| self.resume_rewound(rewound));
                events.push(Event::Group(GroupEvent::Assigned(partitions)));
            }
            Located::OutOfRange(problem) => events.push(Event::Read(ReadEvent::Failed(problem))),
            Located::Unanswered(error) => {
                let why = self.client.context().explain(&error);
                self.group_trouble = Some((failing_since, format!("cannot read the group's offsets: {why}")));
            }
        }
        Ok(())
    }

    /// Returns false if the partition was revoked meanwhile.
    fn resume_rewound(&mut self, AssignedPartition { partition, start, committed }: &AssignedPartition) -> bool {
        let Some(state) = self.assigned.get_mut(partition).filter(|state| state.is_rewinding) else { return false };
        (state.next, state.done) = (*start, *start);
        (state.is_rewinding, state.is_paused, state.is_reading) = (false, false, true);
        if let Some(batches) = &mut self.batches {
            batches.fetcher.start(partition, *start, state.topic_id, Instant::now());
        }
        if let Some(offset) = committed {
            self.topics.settle(partition, *offset);
        }
        true
    }
}

fn unanswered(error: KafkaError) -> Located {
    thread::sleep(RETRY);
    Located::Unanswered(error)
}

fn fetch_stored(consumer: &Consumer, partitions: Vec<TopicPartition>) -> KafkaResult<Located> {
    // Without an answer, the ids that were found at start serve.
    let ids = offsets::topic_ids(consumer, partitions.iter().map(|it| &it.topic)).unwrap_or_default();
    let stored = offsets::stored(consumer, &partitions)?;
    Ok(Located::Assigned(partitions, stored, ids))
}

/// Each partition comes with where to go if the group has no offset for it, since a stored one can expire.
/// It `seeks` if librdkafka is the one that fetches.
fn rewind(consumer: &Consumer, partitions: Vec<(TopicPartition, Option<i64>)>, seeks: bool) -> KafkaResult<Located> {
    let stored = offsets::stored(consumer, &partitions.iter().map(|(it, _)| it.clone()).collect::<Vec<_>>())?;
    let mut rewound = Vec::new();
    for (partition, fallback) in partitions {
        let committed = stored.get(&partition).copied();
        let start = committed.or(fallback);
        if !seeks {
            rewound.push(AssignedPartition { partition, start, committed });
            continue;
        }
        let position = offsets::list([(&partition, start.map_or(Offset::Beginning, Offset::Offset))])?;
        consumer.resume(&position)?;
        match consumer.seek_partitions(position, PATIENCE) {
            Ok(sought) if sought.elements().iter().all(|element| element.error().is_ok()) => {
                rewound.push(AssignedPartition { partition, start, committed });
            }
            // One that has not begun to fetch cannot seek yet, and is tried again.
            _ => thread::sleep(RETRY),
        }
    }
    Ok(Located::Rewound(rewound))
}

fn explain_out_of_range(consumer: &Consumer, partition: &TopicPartition, offset: i64) -> Problem {
    let watermarks = consumer.fetch_watermarks(partition.topic.as_str(), partition.partition, PATIENCE);
    match watermarks.with_context(|| format!("offset {offset} of {partition} is out of range")) {
        Ok((low, high)) => offsets::out_of_range(partition, offset, low, high),
        Err(error) => Problem::from_error(&error),
    }
}

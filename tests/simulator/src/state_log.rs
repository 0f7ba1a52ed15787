//! The state topic in the model. It is read as `docs/state.md` describes it, with none of the core's code.

use std::collections::BTreeMap;

use router_core::{Batch, Origin};

use crate::checker::Violation;
use crate::counter::{COUNT, NAME};
use crate::kafka::{Kafka, Log, Stored, TransactionId};
use crate::scenario::{STATE, Scenario};

pub fn log(partition: i32) -> Log {
    (STATE.as_str(), partition)
}

fn records(kafka: &Kafka, partition: i32) -> &[Stored] {
    kafka.logs.get(&log(partition)).map_or(&[], Vec::as_slice)
}

pub fn end(kafka: &Kafka, partition: i32) -> usize {
    records(kafka, partition).len()
}

pub fn append(kafka: &mut Kafka, batch: &Batch, transaction: TransactionId) {
    let stored = (0..batch.len()).map(|index| batch.record(index)).map(|record| Stored {
        key: record.key().map(Vec::from),
        value: record.value().map(Vec::from),
        transaction: Some(transaction),
        ..Stored::default()
    });
    kafka.logs.entry(log(batch.position(0).partition)).or_default().extend(stored);
}

/// What a `read_committed` reader gets, or `None` while an open transaction keeps it from `end`.
pub fn read(kafka: &Kafka, partition: i32, end: usize) -> Option<Batch> {
    let all = records(kafka, partition);
    let stable = all.iter().position(|it| it.transaction.is_some_and(|it| kafka.is_open(it))).unwrap_or(all.len());
    let mut batch = Batch::new(Origin { topic: STATE.clone(), partition: Some(partition), partition_count: None });
    for (offset, stored) in (0..).zip(&all[..stable]).filter(|(_, stored)| kafka.is_visible(stored)) {
        batch.push(offset, None, stored.key.as_deref(), stored.value.as_deref(), []);
    }
    (stable >= end).then_some(batch)
}

/// What is committed of a partition's state is that of the records before its committed offset, and of no other.
pub fn check(scenario: &Scenario, kafka: &Kafka, partition: usize) -> Result<(), Violation> {
    let offset = kafka.group.offsets.get(&partition).copied().unwrap_or(0);
    let committed = records(kafka, partition as i32).iter().filter(|stored| kafka.is_visible(stored));
    let latest: BTreeMap<_, _> =
        committed.map(|it| (it.key.as_deref().unwrap_or_default(), it.value.as_deref())).collect();
    let (prefix, mut count) = ([&[1, 0, NAME.len() as u8], NAME.as_bytes()].concat(), 0);
    for (key, value) in latest.into_iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix[..])?, value?))) {
        match key.try_into().map(i64::from_be_bytes) {
            Ok(remembered) if remembered < offset => {}
            Ok(remembered) => {
                return Err(format!(
                    "state ahead of its record: {partition}:{remembered} is stored at offset {offset}"
                ));
            }
            Err(_) if key == COUNT => count = value.last_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes)),
            Err(_) => return Err(format!("a write of a version that was rolled back, in partition {partition}")),
        }
    }
    let expected = scenario.count_before(partition, offset);
    if count == expected {
        Ok(())
    } else {
        Err(format!("miscounted: {count} and not {expected} at {partition}:{offset}"))
    }
}

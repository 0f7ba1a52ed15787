//! A source partition as a broker stores it: batches, with aborted transactions and markers in its holes.

use std::time::Duration;

use router_protocol::messages::FetchedLog;
use router_records::{BatchBuilder, Codec, ProducerEpoch, Stamp};

use crate::chance::Chance;
use crate::scenario::SourceRecord;

/// One producer writes them all, so only the markers tell its aborted batches from the others.
const PRODUCER: i64 = 7;
pub const MOST_RECORDS: usize = 12;

struct StoredBatch {
    next_offset: i64,
    appears: Duration,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct SourceLog {
    batches: Vec<StoredBatch>,
    /// The offset of each aborted batch. Its marker follows it.
    aborted: Vec<i64>,
}

impl SourceLog {
    pub fn new(records: &[SourceRecord], codecs: &[Codec], chance: &mut Chance) -> Self {
        let (mut log, mut builder, mut rest) = (Self::default(), BatchBuilder::default(), records);
        while let Some(first) = rest.first() {
            let next_offset = log.batches.last().map_or(0, |batch| batch.next_offset);
            if first.offset - next_offset >= 2 {
                log.aborted.push(next_offset);
                builder.push(Some(1), None, Some(&[0, u8::MAX, 0, 0]), []);
                log.append(&mut builder, next_offset, Codec::None, false, first.appears);
                builder.push(Some(1), Some(&[0; 4]), Some(&[0; 6]), []);
                log.append(&mut builder, next_offset + 1, Codec::None, true, first.appears);
            }
            let follows =
                |(record, offset): &(&SourceRecord, i64)| (record.offset, record.appears) == (*offset, first.appears);
            let count =
                rest.iter().zip(first.offset..).take(chance.rng.usize(1..=MOST_RECORDS)).take_while(follows).count();
            for record in &rest[..count] {
                builder.push(Some(record.timestamp), record.key.as_deref(), Some(&record.value), []);
            }
            log.append(&mut builder, first.offset, chance.pick(codecs), false, first.appears);
            rest = &rest[count..];
        }
        log
    }

    fn append(&mut self, builder: &mut BatchBuilder, offset: i64, codec: Codec, is_marker: bool, appears: Duration) {
        const CRC: usize = 17;
        const ATTRIBUTES: usize = 21;
        const CONTROL: u8 = 1 << 5;
        let stamp = Stamp { producer: ProducerEpoch { id: PRODUCER, epoch: 0 }, sequence: 0, is_transactional: true };
        let batch = builder.finish(codec, None).expect("memory takes it");
        let mut bytes = batch.stamped(stamp).to_vec();
        bytes[..8].copy_from_slice(&offset.to_be_bytes());
        if is_marker {
            bytes[ATTRIBUTES + 1] |= CONTROL;
            let crc = crc_fast::crc32_iscsi(&bytes[ATTRIBUTES..]);
            bytes[CRC..ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
        }
        self.batches.push(StoredBatch { next_offset: offset + i64::from(batch.count()), appears, bytes });
    }

    /// As a broker does, it begins with the whole batch that holds the offset, and cuts the last one off.
    pub fn read(&self, offset: i64, most_bytes: usize, now: Duration) -> FetchedLog {
        let mut records = Vec::new();
        for batch in self.batches.iter().filter(|batch| batch.next_offset > offset && batch.appears <= now) {
            let most_bytes =
                if records.is_empty() { batch.bytes.len() } else { most_bytes.saturating_sub(records.len()) };
            records.extend(batch.bytes.iter().take(most_bytes));
            if most_bytes < batch.bytes.len() {
                break;
            }
        }
        let aborted = self.aborted.iter().rev().filter(|&&first| first + 1 >= offset).map(|&first| (first, PRODUCER));
        let last_stable_offset = self.batches.iter().rfind(|it| it.appears <= now).map_or(0, |it| it.next_offset);
        FetchedLog { records: records.into(), last_stable_offset, aborted: aborted.collect(), ..FetchedLog::default() }
    }
}

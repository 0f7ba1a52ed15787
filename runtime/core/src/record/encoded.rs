//! A batch that is still as its broker stored it, and is inflated only if something must look inside.

use router_records::{Codec, RecordBatch, RecordReader, Records, Unreadable};

use super::{Batch, Origin};
use crate::{Problem, Size};

/// A smaller batch costs more alone, at every step, than merged with its neighbours.
pub const SMALL_BATCH: usize = 4 << 10;

/// How far a batch is inflated.
#[derive(Clone, Copy)]
pub struct Inflation {
    /// `limits.batch_size`.
    pub limit: Size,
    /// How much of it is held at a time. One record may be larger.
    pub part_bytes: usize,
}

pub struct EncodedBatch {
    origin: Origin,
    stored: RecordBatch,
    /// `Some` once a part has been asked for. An error stays.
    reader: Option<Result<Box<RecordReader>, Unreadable>>,
}

impl EncodedBatch {
    pub fn new(origin: Origin, stored: RecordBatch) -> Self {
        Self { origin, stored, reader: None }
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn stored(&self) -> &RecordBatch {
        &self.stored
    }

    pub fn is_begun(&self) -> bool {
        self.reader.is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(&self.reader, Some(Ok(reader)) if reader.is_finished())
    }

    pub(crate) fn memory(&self) -> usize {
        size_of::<Self>() + self.stored.size()
    }

    /// It must be forwardable, and not begun.
    pub(crate) fn sealed(self) -> Batch {
        Batch::sealed(self.origin, self.stored)
    }

    /// The next records, of which there may be none.
    pub fn next_part(&mut self, inflation: Inflation) -> Result<Batch, Problem> {
        const USUAL_RATIO: usize = 3;
        let mut part = Batch::inflated_from(self.origin.clone(), self.stored.codec());
        let guess = self.stored.size() * if self.stored.codec() == Codec::None { 1 } else { USUAL_RATIO };
        let guess = guess.min(inflation.part_bytes);
        part.records.reserve((self.stored.count() as usize).min(guess / 32), guess);
        self.inflate_into(&mut part.records, inflation)?;
        part.records.trim();
        Ok(part)
    }

    pub(crate) fn inflate_into(&mut self, records: &mut Records, inflation: Inflation) -> Result<(), Problem> {
        let Inflation { limit, part_bytes } = inflation;
        let reader = self.reader.get_or_insert_with(|| RecordReader::new(&self.stored, limit.0).map(Box::new));
        let result = reader.as_mut().map_err(|error| error.clone()).and_then(|it| it.read_into(records, part_bytes));
        result.map_err(|error| {
            *reader = Err(error.clone());
            let (Origin { topic, partition, .. }, offset) = (&self.origin, self.stored.base_offset());
            let batch = format!("the batch at offset {offset} of `{topic}` partition {}", partition.unwrap_or(0));
            match error {
                Unreadable::TooLarge => {
                    Problem::failed(format!("{batch} inflates to more than `limits.batch_size` ({limit})"))
                        .help("raise that limit; nothing is lost, and the next run goes on in this batch")
                }
                Unreadable::Damaged(why) => Problem::failed(format!("cannot read {batch}: {why}")).help(DAMAGE_HELP),
            }
        })
    }
}

pub const DAMAGE_HELP: &str =
    "repair the partition, or move the group's offset past the damage to give those records up";

//! Copies that wait for their acknowledgement, and all that they keep alive until then.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use crate::budget::{Account, Charge};
use crate::ledger::{Ledger, Pending};
use crate::modules::VersionHandle;
use crate::partition::PartitionId;
use crate::{Batch, Draft};

/// A batch as it was read, kept until its last copy settles.
pub(crate) struct SourceBatch {
    pub batch: Batch,
    pub partition: PartitionId,
    /// How many records the partition gave before this batch. Unlike offsets, these always rise.
    first_sequence: u64,
    pub account: Account,
    dead_lettered: RefCell<BTreeSet<u32>>,
    _charge: Charge,
}

impl SourceBatch {
    pub fn new(batch: Batch, partition: PartitionId, first_sequence: u64, account: &Account) -> Rc<Self> {
        let _charge = account.charge(batch.memory());
        let (account, dead_lettered) = (account.clone(), RefCell::default());
        Rc::new(Self { batch, partition, first_sequence, account, dead_lettered, _charge })
    }

    pub fn sequence(&self, record: u32) -> u64 {
        self.first_sequence + u64::from(record)
    }

    /// True only the first time: a record gets one dead letter, however many copies fail.
    pub fn take_dead_letter(&self, record: u32) -> bool {
        self.dead_lettered.borrow_mut().insert(record)
    }
}

#[derive(Clone)]
pub(crate) enum Purpose {
    /// With the version of the modules that made it, which is owed its acknowledgement.
    Copy(VersionHandle),
    DeadLetter,
}

/// Copies from one source batch for one destination, in the order of their records. It is never empty.
#[derive(Clone)]
pub struct Run {
    whole: Rc<WholeRun>,
    range: Range<usize>,
}

struct WholeRun {
    source: Rc<SourceBatch>,
    drafts: Vec<Draft>,
    purpose: Purpose,
    _charge: Charge,
}

impl Run {
    pub(crate) fn new(source: &Rc<SourceBatch>, drafts: Vec<Draft>, purpose: Purpose) -> Self {
        let own = size_of::<WholeRun>() + size_of::<Write>() + drafts.capacity() * size_of::<Draft>();
        let _charge = source.account.charge(own + Draft::changes_memory(&drafts));
        let range = 0..drafts.len();
        Self { whole: Rc::new(WholeRun { source: Rc::clone(source), drafts, purpose, _charge }), range }
    }

    #[inline]
    pub fn batch(&self) -> &Batch {
        &self.whole.source.batch
    }

    #[inline]
    pub fn drafts(&self) -> &[Draft] {
        &self.whole.drafts[self.range.clone()]
    }

    pub fn is_dead_letter(&self) -> bool {
        matches!(self.whole.purpose, Purpose::DeadLetter)
    }

    pub(crate) fn source(&self) -> &Rc<SourceBatch> {
        &self.whole.source
    }

    pub(crate) fn purpose(&self) -> &Purpose {
        &self.whole.purpose
    }

    fn wire_bytes(&self) -> usize {
        self.drafts().iter().map(|draft| draft.wire_size(self.batch())).sum()
    }
}

/// A run, with its hold on the partition that it came from.
pub(crate) struct Write {
    pub run: Run,
    pub pending: Pending,
    pub wire_bytes: usize,
    pub queued: Instant,
}

impl Write {
    pub fn admit(run: Run, ledger: &mut Ledger, now: Instant) -> Self {
        let pending = ledger.admit(run.batch().offset(run.drafts()[0].record), run.range.len());
        Self::new(run, pending, now)
    }

    /// For a run that takes the place of another.
    pub fn new(run: Run, pending: Pending, now: Instant) -> Self {
        Self { wire_bytes: run.wire_bytes(), run, pending, queued: now }
    }

    pub fn len(&self) -> usize {
        self.run.range.len()
    }

    pub fn partition(&self) -> PartitionId {
        self.run.source().partition
    }

    /// The index of its first record in the batch.
    pub fn first_record(&self) -> u32 {
        self.run.drafts()[0].record
    }

    /// Takes the first `count` copies, which must leave some.
    pub fn split_front(&mut self, count: usize) -> Self {
        let boundary = self.run.range.start + count;
        let run = Run { whole: Rc::clone(&self.run.whole), range: self.run.range.start..boundary };
        let front = Self::new(run, self.pending.split_off(count), self.queued);
        self.run.range.start = boundary;
        self.wire_bytes -= front.wire_bytes;
        front
    }
}

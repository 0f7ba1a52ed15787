//! Copies that wait for their acknowledgement, and all that they keep alive until then.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use router_records::RecordBatch;

use crate::budget::{Account, Charge};
use crate::ledger::{Ledger, Pending};
use crate::modules::VersionHandle;
use crate::partition::PartitionId;
use crate::{Batch, Draft, EncodedBatch, Inflation, Problem};

/// A batch as it was read, kept until its last copy settles.
pub(crate) struct SourceBatch {
    pub batch: Batch,
    pub partition: PartitionId,
    /// How many records the partition gave before this batch. Unlike offsets, these always rise.
    first_sequence: u64,
    pub account: Account,
    dead_lettered: RefCell<BTreeSet<u32>>,
    /// They end with it.
    pub spans: RefCell<Vec<Box<dyn Any>>>,
    _charge: Charge,
}

impl SourceBatch {
    pub fn new(batch: Batch, partition: PartitionId, first_sequence: u64, account: &Account) -> Rc<Self> {
        let _charge = account.charge(batch.memory());
        let (account, dead_lettered) = (account.clone(), RefCell::default());
        Rc::new(Self { batch, partition, first_sequence, account, dead_lettered, spans: RefCell::default(), _charge })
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
///
/// Those of a sealed batch have no drafts. Such a run leaves the core only whole and alone, to be forwarded.
#[derive(Clone)]
pub struct Run {
    whole: Rc<WholeRun>,
    range: Range<usize>,
}

struct WholeRun {
    source: Rc<SourceBatch>,
    drafts: Vec<Draft>,
    purpose: Purpose,
    /// It is each record of its batch once, unchanged.
    is_whole_batch: bool,
    _charge: Charge,
}

impl Run {
    pub(crate) fn new(source: &Rc<SourceBatch>, drafts: Vec<Draft>, purpose: Purpose) -> Self {
        Self::to_split(source, drafts, purpose, 1)
    }

    /// The copies of this many runs, one after another, which `split_front` then takes apart.
    pub(crate) fn to_split(source: &Rc<SourceBatch>, drafts: Vec<Draft>, purpose: Purpose, runs: usize) -> Self {
        let own = size_of::<WholeRun>() + runs * size_of::<Write>() + drafts.capacity() * size_of::<Draft>();
        let _charge = source.account.charge(own + Draft::changes_memory(&drafts));
        let is_unchanged =
            || drafts.iter().zip(0..).all(|(draft, index)| draft.record == index && draft.is_unchanged());
        let range = 0..if source.batch.is_sealed() { source.batch.len() as usize } else { drafts.len() };
        let is_whole_batch = range.len() == source.batch.len() as usize && is_unchanged();
        Self { whole: Rc::new(WholeRun { source: Rc::clone(source), drafts, purpose, is_whole_batch, _charge }), range }
    }

    pub(crate) fn split_front(&mut self, count: usize) -> Self {
        let front = self.range.start..self.range.start + count;
        self.range.start = front.end;
        Self { whole: Rc::clone(&self.whole), range: front }
    }

    /// The compressed bytes that hold just these copies, if there are any.
    pub fn stored(&self) -> Option<&RecordBatch> {
        // The batch is not looked at without need, because it has often left the processor's cache.
        let stored = if self.range.start == 0 && self.whole.is_whole_batch { self.batch().stored() } else { None };
        stored.filter(|stored| self.range.len() == stored.count() as usize)
    }

    pub fn is_sealed(&self) -> bool {
        self.batch().is_sealed()
    }

    #[inline]
    pub fn batch(&self) -> &Batch {
        &self.whole.source.batch
    }

    #[inline]
    pub fn drafts(&self) -> &[Draft] {
        &self.whole.drafts[self.range.clone()]
    }

    /// The other copies of its first record, wherever they go.
    pub(crate) fn siblings(&self) -> impl Iterator<Item = &Draft> {
        let (record, all) = (self.first_record(), self.whole.drafts.iter().enumerate());
        all.filter(move |(index, draft)| draft.record == record && *index != self.range.start).map(|(_, draft)| draft)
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

    /// The bytes of its keys, values and headers, and what it takes on the wire at most.
    fn sizes(&self) -> (usize, usize) {
        match self.batch().stored() {
            Some(stored) if self.is_sealed() => (self.batch().sealed_size, stored.size()),
            _ => {
                let sizes = self.drafts().iter().map(|draft| draft.sizes(self.batch()));
                sizes.fold((0, 0), |sums, sizes| (sums.0 + sizes.0, sums.1 + sizes.1))
            }
        }
    }

    /// The index of its first record in the batch.
    fn first_record(&self) -> u32 {
        if self.is_sealed() { self.range.start as u32 } else { self.drafts()[0].record }
    }
}

/// A run, with its hold on the partition that it came from.
pub(crate) struct Write {
    pub run: Run,
    pub pending: Pending,
    /// Those of its keys, values and headers, or those that it is stored in if it was never inflated.
    pub bytes: usize,
    pub wire_bytes: usize,
    pub queued: Instant,
    /// The rest of a sealed batch, once its first part has been inflated.
    unopened: Option<Box<EncodedBatch>>,
}

impl Write {
    pub fn admit(run: Run, ledger: &mut Ledger, now: Instant) -> Self {
        let pending = ledger.admit(run.batch().offset(run.first_record()), run.range.len());
        Self::new(run, pending, now)
    }

    /// For a run whose copies the ledger already has.
    pub fn new(run: Run, pending: Pending, now: Instant) -> Self {
        let (bytes, wire_bytes) = run.sizes();
        Self { bytes, wire_bytes, run, pending, queued: now, unopened: None }
    }

    pub fn len(&self) -> usize {
        self.run.range.len()
    }

    pub fn partition(&self) -> PartitionId {
        self.run.source().partition
    }

    pub fn first_record(&self) -> u32 {
        self.run.first_record()
    }

    /// Inflates the next copies of a sealed write, which leaves the rest, if any.
    pub fn open_front(&mut self, inflation: Inflation) -> Result<Self, Problem> {
        let source = Rc::clone(self.run.source());
        let stored = source.batch.stored().expect("a sealed batch is stored");
        let new = || Box::new(EncodedBatch::new(source.batch.origin().clone(), stored.clone()));
        let part = self.unopened.get_or_insert_with(new).next_part(inflation)?;
        let drafts: Vec<_> = (0..part.len()).map(|record| Draft { record, changes: None }).collect();
        let (count, first_sequence) = (drafts.len(), source.sequence(self.first_record()));
        let part = SourceBatch::new(part, source.partition, first_sequence, &source.account);
        let run = Run::new(&part, drafts, self.run.purpose().clone());
        self.run.range.start += count;
        Ok(Self::new(run, self.pending.split_off(count), self.queued))
    }

    /// Takes the first `count` copies, which must leave some. It must not be sealed.
    pub fn split_front(&mut self, count: usize) -> Self {
        let front = Self::new(self.run.split_front(count), self.pending.split_off(count), self.queued);
        self.bytes -= front.bytes;
        self.wire_bytes -= front.wire_bytes;
        front
    }
}

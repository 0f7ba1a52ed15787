//! A copy that waits for its acknowledgement, and all that it keeps alive until then.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Batch, Budget, Charge, Claim, Draft, Ledger, Pending, View};

/// A worker's share of the input: one partition, for as long as it is assigned.
///
/// A partition that comes back is a new share, so a late acknowledgement from
/// the earlier assignment cannot move its offset.
pub struct Share {
    pub claim: Claim,
    pub ledger: RefCell<Ledger>,
}

impl Share {
    pub fn new(claim: Claim) -> Rc<Self> {
        Rc::new(Self { claim, ledger: RefCell::default() })
    }

    /// No record of it is being routed or written.
    pub fn is_idle(self: &Rc<Self>) -> bool {
        Rc::strong_count(self) == 1
    }
}

/// A source batch, kept until its last copy settles.
pub struct Held {
    pub batch: Batch,
    pub share: Rc<Share>,
    charge: Charge,
    dead_lettered: RefCell<BTreeSet<u32>>,
}

impl Held {
    pub fn new(batch: Batch, share: Rc<Share>, budget: &Budget) -> Rc<Self> {
        let charge = budget.charge(batch.memory());
        Rc::new(Self { batch, share, charge, dead_lettered: RefCell::default() })
    }

    /// True only the first time: a record gets one dead letter, however many copies fail.
    pub fn claim_dead_letter(&self, record: u32) -> bool {
        self.dead_lettered.borrow_mut().insert(record)
    }
}

/// Identifies the chain that sent a copy, which is owed its acknowledgement.
#[derive(Clone)]
pub struct Sender(Rc<u64>);

impl Sender {
    pub fn new(version: u64) -> Self {
        Self(Rc::new(version))
    }

    pub fn version(&self) -> u64 {
        *self.0
    }

    /// None of its copies is outstanding.
    pub fn is_idle(&self) -> bool {
        Rc::strong_count(&self.0) == 1
    }
}

pub enum Purpose {
    Copy(Sender),
    DeadLetter,
}

pub struct Write {
    pub held: Rc<Held>,
    pub draft: Draft,
    pub purpose: Purpose,
    pub pending: Pending,
    _charge: Charge,
}

impl Write {
    pub fn new(held: &Rc<Held>, draft: Draft, purpose: Purpose, pending: Pending) -> Self {
        let changes = draft.changes.as_ref().map_or(0, |changes| changes.memory());
        Self {
            held: Rc::clone(held),
            draft,
            purpose,
            pending,
            _charge: held.charge.another(size_of::<Self>() + changes),
        }
    }

    pub fn view(&self) -> View<'_> {
        self.draft.view(&self.held.batch)
    }

    /// The bytes of its key, value and headers.
    pub fn size(&self) -> usize {
        match &self.draft.changes {
            Some(changes) if changes.touches_content() => self.view().size(),
            _ => self.held.batch.size(self.draft.record..self.draft.record + 1),
        }
    }

    /// No less than it takes in a Kafka batch, before compression.
    pub fn wire_size(&self) -> usize {
        const FRAMING: usize = 32;
        match &self.draft.changes {
            Some(changes) if changes.touches_content() => {
                let view = self.view();
                FRAMING + view.size() + 8 * view.headers().count()
            }
            _ => FRAMING + self.held.batch.packed(self.draft.record).len(),
        }
    }

    pub fn settle(self) {
        self.held.share.ledger.borrow_mut().settle(self.pending);
    }
}

//! Counts the memory that a worker holds for unsettled records, and says when it may take more.
//!
//! Partitions that are stuck behind a destination keep what they hold. So that the others still have room, a
//! third of what is stuck does not count. The total can therefore reach one and a half times the size.

use std::cell::Cell;
use std::rc::Rc;

/// A number of bytes, which also count in the account that it is part of.
#[derive(Clone, Default)]
pub struct Account(Rc<Balance>);

#[derive(Default)]
struct Balance {
    bytes: Cell<usize>,
    whole: Option<Account>,
}

/// Counts against its account until it is dropped.
pub struct Charge {
    account: Account,
    bytes: usize,
}

impl Account {
    /// Never refuses: a record that is larger than the whole budget must still get through.
    pub fn charge(&self, bytes: usize) -> Charge {
        self.update(|held| held + bytes);
        Charge { account: self.clone(), bytes }
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes.get()
    }

    fn update(&self, change: impl Fn(usize) -> usize) {
        self.0.bytes.update(&change);
        if let Some(whole) = &self.0.whole {
            whole.0.bytes.update(change);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.update(|held| held - self.bytes);
    }
}

/// One partition's part of a budget.
pub struct Accounts {
    pub total: Account,
    /// The part of the total that only running the hooks can free.
    pub unrouted: Account,
}

impl Accounts {
    pub fn charge_unrouted(&self, bytes: usize) -> [Charge; 2] {
        [self.total.charge(bytes), self.unrouted.charge(bytes)]
    }

    fn routed(&self) -> usize {
        self.total.bytes().saturating_sub(self.unrouted.bytes())
    }
}

pub struct Budget {
    size: usize,
    accounts: Accounts,
    stuck: usize,
    stuck_routed: usize,
}

impl Budget {
    pub fn new(size: usize) -> Self {
        let accounts = Accounts { total: Account::default(), unrouted: Account::default() };
        Self { size, accounts, stuck: 0, stuck_routed: 0 }
    }

    pub fn open_accounts(&self) -> Accounts {
        let part_of = |whole: &Account| Account(Rc::new(Balance { bytes: Cell::new(0), whole: Some(whole.clone()) }));
        Accounts { total: part_of(&self.accounts.total), unrouted: part_of(&self.accounts.unrouted) }
    }

    /// All the rest is stuck, which includes the batches in flight of partitions that have gone.
    pub fn note_moving<'a>(&mut self, moving: impl Iterator<Item = &'a Accounts>) {
        (self.stuck, self.stuck_routed) = (self.used(), self.accounts.routed());
        for accounts in moving {
            self.stuck -= accounts.total.bytes();
            self.stuck_routed -= accounts.routed();
        }
    }

    pub fn used(&self) -> usize {
        self.accounts.total.bytes()
    }

    fn limit(&self) -> usize {
        self.size + self.stuck / 3
    }

    pub fn has_room_to_fetch(&self) -> bool {
        self.used() < self.limit()
    }

    /// A budget that is full of unrouted records must still let a few through, or it would never empty.
    pub fn has_room_to_route(&self) -> bool {
        self.has_room_to_fetch() || self.accounts.routed() <= self.stuck_routed + self.size / 8
    }

    pub fn is_full_of_stuck(&self) -> bool {
        self.stuck >= self.limit()
    }

    pub fn is_overdrawn(&self) -> bool {
        self.used() > self.limit() + self.size / 2
    }

    /// Half of the room that stuck partitions leave is taken.
    pub fn is_half_spent(&self) -> bool {
        self.used() >= self.limit().midpoint(self.stuck)
    }

    /// Below this, a short wait costs no pause, which would throw away what the client has prefetched.
    pub fn must_pause_stuck_partitions(&self) -> bool {
        self.stuck >= self.size / 2
    }

    /// How much of an encoded batch to inflate at once. Each partition that must wait can hold one part.
    pub fn part_bytes(&self) -> usize {
        let room = if self.has_room_to_fetch() { self.limit().saturating_sub(self.stuck) } else { 0 };
        (room / 8).max(self.size / 64)
    }

    /// Small enough to stay in the processor's cache, and to leave room if its partition turns out to be stuck.
    pub fn fetch_bytes(&self) -> usize {
        (self.limit().saturating_sub(self.stuck) / 8).clamp(1, 256 << 10)
    }
}

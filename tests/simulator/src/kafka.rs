//! A model of Kafka: destination logs, transactions, and one group with its offsets.
//!
//! Like a real coordinator, it checks the member and the generation of a commit, but not who owns the partition.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::chance::Chance;
use crate::scenario::TRANSACTION_TIMEOUT;

pub type MemberId = u32;
pub type TransactionId = usize;
/// A topic and one of its partitions.
pub type Log = (&'static str, i32);

#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// Where it was read.
    pub partition: usize,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub timestamp: Option<i64>,
    /// The version that each hook which it met has signed it with.
    pub versions: Vec<u8>,
    /// A dead letter's `router.written`.
    pub written: String,
    pub transaction: Option<TransactionId>,
}

/// A transactional id, in one of its epochs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerEpoch {
    pub id: usize,
    pub epoch: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionState {
    Open,
    Committed,
    Aborted,
}

pub struct Transaction {
    producer: ProducerEpoch,
    began: Duration,
    pub state: TransactionState,
    pub offsets: Vec<(usize, i64)>,
    /// One of its batches has failed, so its client will not commit it.
    pub has_failed: bool,
}

#[derive(Default)]
pub struct Kafka {
    pub logs: BTreeMap<Log, Vec<Stored>>,
    /// Its log is kept, as when the ACLs refuse a topic, so that the checker can read it.
    pub is_side_missing: bool,
    pub transactions: Vec<Transaction>,
    open: BTreeSet<TransactionId>,
    epochs: BTreeMap<usize, u32>,
    pub group: Group,
}

impl Kafka {
    /// Fences every earlier producer with this id, and aborts what it had open.
    pub fn init_transactions(&mut self, id: usize) -> ProducerEpoch {
        for transaction in self.open.clone() {
            if self.transactions[transaction].producer.id == id {
                self.end(transaction, TransactionState::Aborted);
            }
        }
        let epoch = self.epochs.entry(id).or_default();
        *epoch += 1;
        ProducerEpoch { id, epoch: *epoch }
    }

    pub fn epoch(&self, id: usize) -> u32 {
        self.epochs.get(&id).copied().unwrap_or(0)
    }

    pub fn is_fenced(&self, transaction: TransactionId) -> bool {
        let producer = self.transactions[transaction].producer;
        self.epochs[&producer.id] != producer.epoch
    }

    pub fn begin(&mut self, producer: ProducerEpoch, now: Duration) -> TransactionId {
        let state = TransactionState::Open;
        self.transactions.push(Transaction { producer, began: now, state, offsets: Vec::new(), has_failed: false });
        let transaction = self.transactions.len() - 1;
        self.open.insert(transaction);
        if self.is_fenced(transaction) {
            self.end(transaction, TransactionState::Aborted);
        }
        transaction
    }

    pub fn is_open(&self, transaction: TransactionId) -> bool {
        self.open.contains(&transaction)
    }

    /// Does nothing to one that has ended.
    pub fn end(&mut self, transaction: TransactionId, state: TransactionState) {
        if !self.open.remove(&transaction) {
            return;
        }
        self.transactions[transaction].state = state;
        if state == TransactionState::Committed {
            self.group.offsets.extend(self.transactions[transaction].offsets.iter().copied());
        }
    }

    /// Returns how many there were.
    pub fn abort_timed_out(&mut self, now: Duration) -> usize {
        let open = self.open.iter().map(|&transaction| &self.transactions[transaction]);
        let ids: Vec<_> = open.filter(|it| now > it.began + TRANSACTION_TIMEOUT).map(|it| it.producer.id).collect();
        for &id in &ids {
            self.init_transactions(id);
        }
        ids.len()
    }

    /// No open transaction has an offset for the partition.
    pub fn is_stable(&self, partition: usize) -> bool {
        let mut pending = self.open.iter().flat_map(|&transaction| &self.transactions[transaction].offsets);
        pending.all(|(of, _)| *of != partition)
    }

    /// Whether a `read_committed` reader would see it.
    pub fn is_visible(&self, stored: &Stored) -> bool {
        stored.transaction.is_none_or(|transaction| self.transactions[transaction].state == TransactionState::Committed)
    }
}

/// A cooperative group: a partition goes to its new owner once the old one has released it or has left.
#[derive(Default)]
pub struct Group {
    pub generation: i32,
    pub members: BTreeSet<MemberId>,
    members_issued: MemberId,
    pub owners: BTreeMap<usize, MemberId>,
    /// Who should own each partition.
    pub targets: Vec<Option<MemberId>>,
    pub offsets: BTreeMap<usize, i64>,
}

impl Group {
    pub fn join(&mut self, chance: &mut Chance) -> MemberId {
        self.members_issued += 1;
        self.members.insert(self.members_issued);
        self.rebalance(chance);
        self.members_issued
    }

    pub fn remove(&mut self, member: MemberId, chance: &mut Chance) {
        if self.members.remove(&member) {
            self.owners.retain(|_, owner| *owner != member);
            self.rebalance(chance);
        }
    }

    pub fn rebalance(&mut self, chance: &mut Chance) {
        self.generation += 1;
        let members: Vec<_> = self.members.iter().copied().collect();
        for target in &mut self.targets {
            let stays = target.is_some_and(|member| members.contains(&member)) && chance.rng.bool();
            if !stays {
                *target = (!members.is_empty()).then(|| chance.pick(&members));
            }
        }
    }

    pub fn release(&mut self, member: MemberId, partition: usize) {
        if self.owners.get(&partition) == Some(&member) {
            self.owners.remove(&partition);
            self.generation += 1;
        }
    }

    pub fn takes_offsets_from(&self, member: MemberId, generation: i32) -> bool {
        self.members.contains(&member) && generation == self.generation
    }
}

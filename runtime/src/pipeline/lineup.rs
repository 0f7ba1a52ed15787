//! The chains that one worker holds: the current one, its fallbacks, and those still owed acknowledgements.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::chain::Delivery;
use super::{Chain, Rollout};
use crate::flow::{Acknowledgement, Position, Sender, Write};

struct Seat {
    chain: Chain,
    sender: Sender,
    owed: VecDeque<Owed>,
}

/// The writes settle only when the modules have seen this, so that `on-commit` comes after it.
#[derive(Default)]
struct Owed {
    acknowledgements: Vec<Acknowledgement>,
    writes: Vec<Write>,
    delivery: Option<Delivery>,
}

pub struct Lineup {
    pub rollout: Arc<Rollout>,
    worker: usize,
    revision: u64,
    seats: BTreeMap<u64, Seat>,
    current: u64,
    fallbacks: Vec<u64>,
}

impl Lineup {
    pub fn new(rollout: &Arc<Rollout>, worker: usize) -> Self {
        let mut lineup = Self {
            rollout: Arc::clone(rollout),
            worker,
            revision: 0,
            seats: BTreeMap::new(),
            current: 0,
            fallbacks: Vec::new(),
        };
        lineup.sync();
        lineup
    }

    /// Takes up a new version, and closes the chains that are done.
    pub fn sync(&mut self) {
        let revision = self.rollout.revision();
        if std::mem::replace(&mut self.revision, revision) != revision {
            let chains;
            (self.current, self.fallbacks, chains) = self.rollout.collect(self.worker);
            let seat =
                |(version, chain)| (version, Seat { chain, sender: Sender::new(version), owed: VecDeque::new() });
            self.seats.extend(chains.into_iter().map(seat));
        }
        if self.seats.len() > 1 {
            let is_needed = |version| version == self.current || self.fallbacks.contains(&version);
            let done = self
                .seats
                .extract_if(.., |&version, seat| !is_needed(version) && seat.sender.is_idle() && seat.owed.is_empty());
            done.for_each(|(_, seat)| seat.chain.close());
        }
    }

    /// The current chain, and its fallbacks if it is on probation. A chain stays open while its sender is held.
    pub fn senders(&self) -> (Sender, Vec<Sender>) {
        let sender = |version| self.seats[&version].sender.clone();
        (sender(self.current), self.fallbacks.iter().copied().map(sender).collect())
    }

    pub fn chain(&mut self, sender: &Sender) -> &mut Chain {
        &mut self.seat(sender.version()).chain
    }

    fn seat(&mut self, version: u64) -> &mut Seat {
        self.seats.get_mut(&version).expect("a chain is kept while it is current or has a sender")
    }

    pub fn anyone_wants_acknowledgements(&self) -> bool {
        self.seats.values().any(|seat| seat.chain.wants_acknowledgements())
    }

    /// Owes a copy's outcome to the version that sent it, and settles `write` after that.
    pub fn owe(&mut self, version: u64, acknowledgement: Acknowledgement, write: Option<Write>) {
        let seat = self.seat(version);
        if !seat.chain.wants_acknowledgements() {
            return write.into_iter().for_each(Write::settle);
        }
        let owed = match seat.owed.back_mut() {
            Some(owed) if owed.delivery.is_none() => owed,
            _ => seat.owed.push_back_mut(Owed::default()),
        };
        owed.acknowledgements.push(acknowledgement);
        owed.writes.extend(write);
    }

    /// Returns true when nothing is owed any more.
    pub fn deliver(&mut self, until: Instant) -> bool {
        for seat in self.seats.values_mut() {
            while let Some(owed) = seat.owed.front_mut() {
                if !seat.chain.acknowledge(&owed.acknowledgements, owed.delivery.get_or_insert_default(), until) {
                    return false;
                }
                owed.writes.drain(..).for_each(Write::settle);
                seat.owed.pop_front();
            }
        }
        true
    }

    pub fn commit(&mut self, offsets: &[Position]) {
        self.seat(self.current).chain.commit(offsets);
    }

    pub fn close(mut self) {
        self.sync();
        self.seats.into_values().for_each(|seat| seat.chain.close());
    }
}

//! What was fetched of one partition and has not met the hooks.
//!
//! An encoded batch is inflated only when its turn comes, a part at a time. Small ones are merged, and so are
//! larger ones while the hooks leave none whole, since each part costs a call and a run for every destination.

use std::collections::VecDeque;

use crate::budget::{Accounts, Charge};
use crate::record::SMALL_BATCH;
use crate::{Batch, EncodedBatch, Fetched, Forwarding, Inflation, Problem};

/// Records in some form, or a mark that must keep its place among them.
pub enum Queued<Records> {
    Records(Records),
    Reached(i64),
    Restarted(i64),
}

enum Item {
    Ready(Queued<Batch>),
    Encoded(EncodedBatch),
}

#[derive(Default)]
pub struct FetchQueue {
    items: VecDeque<(Item, Option<[Charge; 2]>)>,
    /// The last records to leave the hooks could not have been forwarded.
    pub is_taken_apart: bool,
}

impl FetchQueue {
    pub fn push(&mut self, fetched: Fetched, accounts: &Accounts) {
        let charge = |bytes| Some(accounts.charge_unrouted(bytes));
        match fetched {
            Fetched::Records(batch) => {
                let charges = charge(batch.memory());
                self.items.push_back((Item::Ready(Queued::Records(batch)), charges));
            }
            Fetched::Encoded(batches) => {
                for batch in batches {
                    let charges = charge(batch.memory());
                    self.items.push_back((Item::Encoded(batch), charges));
                }
            }
            Fetched::Reached(offset) => self.items.push_back((Item::Ready(Queued::Reached(offset)), None)),
            Fetched::Restarted(offset) => self.items.push_back((Item::Ready(Queued::Restarted(offset)), None)),
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn clear(&mut self) {
        self.items.clear();
    }

    /// Whether the first batch has given a part, and has more.
    pub fn is_amid_batch(&self) -> bool {
        matches!(self.items.front(), Some((Item::Encoded(batch), _)) if batch.is_begun())
    }

    pub fn first_unopened(&self) -> Option<&EncodedBatch> {
        let Some((Item::Encoded(batch), _)) = self.items.front() else { return None };
        (!batch.is_begun()).then_some(batch)
    }

    /// The first batch, if it could be written as it is and is not so small that it should be merged.
    pub fn forwardable(&self, forwarding: Forwarding) -> Option<&EncodedBatch> {
        self.first_unopened().filter(|batch| forwarding.takes(batch.stored()) && !is_small(batch))
    }

    /// Takes the batch that `forwardable` has shown, without inflating it.
    pub fn take_sealed(&mut self) -> Option<Batch> {
        match self.items.pop_front()? {
            (Item::Encoded(batch), _) => Some(batch.sealed()),
            other => {
                self.items.push_front(other);
                None
            }
        }
    }

    /// A batch that it gives may be empty. It merges in none that has a timestamp past `horizon`, which would only wait
    /// inflated. `fan_out` is how many destinations the worker's last part had.
    pub fn take(
        &mut self,
        forwarding: Forwarding,
        inflation: Inflation,
        horizon: i64,
        fan_out: usize,
    ) -> Result<Option<Queued<Batch>>, Problem> {
        let (mut encoded, charges) = match self.items.pop_front() {
            None => return Ok(None),
            Some((Item::Ready(queued), _)) => return Ok(Some(queued)),
            Some((Item::Encoded(encoded), charges)) => (encoded, charges),
        };
        let is_first_part = !encoded.is_begun();
        let mut part = encoded.next_part(inflation)?;
        if !encoded.is_finished() {
            self.items.push_front((Item::Encoded(encoded), charges));
            return Ok(Some(Queued::Records(part)));
        }
        let own = part.len();
        if encoded.stored().size() < self.largest_to_merge() {
            self.merge(&mut part, forwarding, inflation, horizon, times_full(fan_out));
            part.records.trim();
        }
        if is_first_part && part.len() == own && forwarding.takes(encoded.stored()) {
            part.keep_stored(encoded.stored().clone());
        }
        Ok(Some(Queued::Records(part)))
    }

    fn largest_to_merge(&self) -> usize {
        if self.is_taken_apart { 64 << 10 } else { SMALL_BATCH }
    }

    fn merge(&mut self, part: &mut Batch, forwarding: Forwarding, inflation: Inflation, horizon: i64, times: usize) {
        let largest = self.largest_to_merge();
        let suits = |next: &EncodedBatch| next.stored().size() < largest && next.stored().max_timestamp() <= horizon;
        let counts = self.items.iter().map_while(|(item, _)| match item {
            Item::Encoded(next) if suits(next) => Some(next.stored().count()),
            _ => None,
        });
        part.reserve_for(counts, times, inflation.part_bytes);
        while !part.is_full_times(times)
            && part.records.bytes() < inflation.part_bytes
            && let Some((Item::Encoded(next), _)) = self.items.front_mut()
            && suits(next)
            && forwarding.may_merge(part.codec(), Some(next.stored().codec()))
        {
            // An error comes again in its own turn, after the records before it.
            if next.inflate_into(&mut part.records, inflation).is_err() || !next.is_finished() {
                return;
            }
            self.items.pop_front();
        }
    }
}

/// A larger part has longer runs, but leaves the processor's cache. That pays only with very many destinations.
fn times_full(fan_out: usize) -> usize {
    const DESTINATIONS_FOR_EACH: usize = 32;
    (fan_out / DESTINATIONS_FOR_EACH).clamp(1, 3)
}

fn is_small(batch: &EncodedBatch) -> bool {
    batch.stored().size() < SMALL_BATCH
}

//! A batch that meets the hooks bit by bit, as a delay and a rate let it.

use crate::budget::{Accounts, Charge};
use crate::delay::Delay;
use crate::max_rate::Allowance;
use crate::{Batch, Now};

pub struct Held {
    /// It has a record at `next`.
    batch: Batch,
    next: u32,
    _charges: [Charge; 2],
}

pub enum Hindrance {
    NotDue,
    OverRate,
}

impl Held {
    /// The batch must have a record.
    pub fn new(batch: Batch, accounts: &Accounts) -> Self {
        Self { _charges: accounts.charge_unrouted(batch.memory()), batch, next: 0 }
    }

    /// How many records may go now, which is never none.
    pub fn ready(
        &self,
        delay: Option<&Delay>,
        mut allowance: Option<&mut Allowance>,
        Now { instant, unix_ms }: Now,
    ) -> Result<u32, Hindrance> {
        let is_due = |index: &u32| {
            let record = self.batch.record(*index);
            delay.is_none_or(|delay| delay.is_due(record.offset, record.timestamp, unix_ms))
        };
        if !is_due(&self.next) {
            return Err(Hindrance::NotDue);
        }
        let most = allowance.as_mut().map_or(u32::MAX, |allowance| allowance.available(instant));
        if most == 0 {
            return Err(Hindrance::OverRate);
        }
        let count = (self.next..self.batch.len()).take(most as usize).take_while(is_due).count() as u32;
        if let Some(allowance) = allowance {
            allowance.spend(count);
        }
        Ok(count)
    }

    /// The first records, and the rest if there is any.
    pub fn split(mut self, count: u32) -> (Batch, Option<Self>) {
        if count == self.batch.len() {
            return (self.batch, None);
        }
        let front = self.batch.copy_of(self.next..self.next + count);
        self.next += count;
        (front, (self.next < self.batch.len()).then_some(self))
    }
}

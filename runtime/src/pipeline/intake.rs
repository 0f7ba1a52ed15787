//! What a worker has read and not yet dispatched, in the order in which it was read.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tracing::info;

use super::dispatch::{Dispatched, Dispatcher, Parcel};
use super::lineup::Lineup;
use super::work::{Step, Work};
use crate::config::Job;
use crate::flow::{Batch, Budget, Charge, Claim, Held, Input, Share};
use crate::problem::Problem;

/// How long a hook that met an outage waits before it runs again.
const RETRY: Duration = Duration::from_millis(500);

/// Why `route` returned.
#[derive(PartialEq, Eq)]
pub enum Pause {
    Empty,
    OutOfTime,
    /// Something outside must happen first, and will wake the worker.
    Blocked,
}

pub struct Intake {
    pub queue: VecDeque<Input>,
    pub shares: HashMap<Claim, Rc<Share>>,
    /// The version that each share's latest batch went through.
    versions: HashMap<Claim, u64>,
    work: Option<(Work, Option<Parcel>)>,
    retry_at: Option<Instant>,
    pub outage: Option<String>,
    budget: Budget,
    ledgers: Charge,
}

impl Intake {
    pub fn new(budget: usize) -> Self {
        let budget = Budget::new(budget);
        Self {
            queue: VecDeque::new(),
            shares: HashMap::new(),
            versions: HashMap::new(),
            work: None,
            retry_at: None,
            outage: None,
            ledgers: budget.charge(0),
            budget,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.work.is_none()
    }

    pub fn bytes_held(&self) -> usize {
        self.budget.used()
    }

    /// Counts the ledgers too: behind one stuck copy, they grow with every record that follows.
    pub fn weigh_ledgers(&mut self) {
        self.ledgers = self.budget.charge(self.shares.values().map(|share| share.ledger.borrow().memory()).sum());
    }

    pub fn is_full(&self) -> bool {
        self.budget.is_spent()
    }

    pub fn is_half_full(&self) -> bool {
        self.budget.is_half_spent()
    }

    /// Drops what was read of these claims. The next owner, or the next run, reads it again.
    pub fn drop_unrouted(&mut self, is_dropped: impl Fn(Claim) -> bool) {
        self.queue.retain(|(Input::Records(claim, _) | Input::Reached(claim, _))| !is_dropped(*claim));
        if self.work.take_if(|(work, _)| is_dropped(work.held.share.claim)).is_some() {
            (self.retry_at, self.outage) = (None, None);
        }
    }

    pub fn forget(&mut self, claim: Claim) {
        self.shares.remove(&claim);
        self.versions.remove(&claim);
    }

    pub fn route(
        &mut self,
        job: &Job,
        lineup: &mut Lineup,
        dispatcher: &mut Dispatcher,
        until: Instant,
    ) -> Result<Pause, Problem> {
        loop {
            let Some((work, parcel)) = &mut self.work else {
                match self.queue.pop_front_if(|input| matches!(input, Input::Reached(..)) || !self.budget.is_spent()) {
                    Some(Input::Reached(claim, offset)) => self.share(claim).ledger.borrow_mut().reach(offset),
                    Some(Input::Records(claim, batch)) => self.begin(claim, batch, lineup),
                    None if self.queue.is_empty() => return Ok(Pause::Empty),
                    None => return Ok(Pause::Blocked),
                }
                continue;
            };
            if let Some(waiting) = parcel {
                if let Dispatched::Waiting(why) = dispatcher.dispatch(waiting, &work.held, &work.sender, lineup)? {
                    self.outage = why;
                    return Ok(Pause::Blocked);
                }
                (*parcel, self.outage) = (None, None);
            }
            // With no write of its own outstanding, waiting for room could be waiting for itself.
            let must_wait_for_room = self.budget.is_spent() && Rc::strong_count(&work.held) > 1;
            if must_wait_for_room || self.retry_at.is_some_and(|at| Instant::now() < at) {
                return Ok(Pause::Blocked);
            }
            self.retry_at = None;
            match work.advance(lineup, dispatcher, job, until) {
                Step::Routed(routed) => {
                    let (claim, version) = (work.held.share.claim, work.sender.version());
                    if !routed.records.is_empty() && self.versions.insert(claim, version).unwrap_or(1) != version {
                        info!("version {version} takes over at {}", work.held.batch.describe(routed.records.start));
                    }
                    *parcel = Some(Parcel::new(routed));
                }
                Step::OutOfTime => return Ok(Pause::OutOfTime),
                Step::Outage(why) => (self.retry_at, self.outage) = (Some(Instant::now() + RETRY), Some(why)),
                Step::Waiting(why) => {
                    self.outage = why;
                    return Ok(Pause::Blocked);
                }
                Step::Done => self.work = None,
            }
        }
    }

    fn share(&mut self, claim: Claim) -> &Rc<Share> {
        self.shares.entry(claim).or_insert_with(|| Share::new(claim))
    }

    fn begin(&mut self, claim: Claim, batch: Batch, lineup: &mut Lineup) {
        lineup.sync();
        let held = Held::new(batch, Rc::clone(self.share(claim)), &self.budget);
        self.work = Some((Work::new(held, lineup), None));
    }
}

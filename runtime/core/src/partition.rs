//! One source partition, for as long as it is assigned: its queues, its ledger and what the group has stored.
//!
//! ```text
//! fetched ──(held)──hooks──▶ routed ──dispatch──▶ send queues
//! ```
//!
//! Both queues keep the order of the log. `routed` is empty unless a transaction is being flushed, or a record waits
//! for word of its destination. The hooks then run ahead, so that all the unknown topics behind it are asked about at
//! once. A batch that no hook and no rule needs to look into goes straight to its send queue, sealed.
//! Under a delay or a rate, each batch is held until its records may go.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tracing::info;

use crate::arrivals::Arrivals;
use crate::budget::{Accounts, Budget, Charge};
use crate::delay::Delay;
use crate::destinations::Waiting;
use crate::dispatcher::{Dispatcher, RoutedRecords};
use crate::fetch_queue::{FetchQueue, Queued};
use crate::held::{Held, Hindrance};
use crate::ledger::{Ledger, ResumeAt};
use crate::max_rate::Allowance;
use crate::modules::{Chains, GuardedPass, GuardedProgress, VersionHandle};
use crate::state::StateSlot;
use crate::write::SourceBatch;
use crate::{AssignedPartition, Batch, Fetched, Generation, Inflation, Now, Problem, TimeSlice, TopicPartition};

/// How long a hook that met an outage waits before it runs again.
const HOOK_RETRY: Duration = Duration::from_millis(500);

/// One assignment of one partition. A partition that comes back has a new id, so a late acknowledgement from the
/// earlier assignment cannot move its offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionId(pub u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Open,
    /// It is stuck, so nothing more of it is fetched or meets the hooks.
    Paused,
    /// It moves again or is delayed, and is fetched once it has worked off its queue.
    CatchingUp,
    /// Nothing more of it will be routed.
    Closed,
}

/// The batch that is at the hooks.
struct Unrouted {
    source: Rc<SourceBatch>,
    pass: GuardedPass,
    began: Instant,
    _mark: Charge,
}

/// How a turn at the hooks ended.
pub enum Turn {
    /// The first thing in the queue is done, or there was none.
    Done,
    /// Some records of the first batch came out, and more are left.
    Partly,
    OutOfTime,
    /// Something outside must happen first.
    Parked,
    /// Its next record is not due.
    Delayed,
}

pub struct Partition {
    pub id: PartitionId,
    pub name: TopicPartition,
    pub reading: Reading,
    fetched: FetchQueue,
    arrivals: Arrivals,
    pub delay: Option<Delay>,
    held: Option<Held>,
    /// Its next record was not due at its last turn.
    pub is_delayed: bool,
    unrouted: Option<Unrouted>,
    routed: VecDeque<Queued<RoutedRecords>>,
    pub ledger: Ledger,
    pub state: StateSlot,
    /// For the state's journal.
    journal: Option<Charge>,
    pub accounts: Accounts,
    next_sequence: u64,
    /// The sequence of the first record that must not be written.
    pub given_up_from: Option<u64>,
    /// The version of the modules that its latest records went through.
    version: u64,
    /// Why the hooks cannot go on, and when they may try again.
    hooks_wait: Option<(Waiting, Instant)>,
    dispatch_wait: Option<Waiting>,
    /// It has lost its turns at the hooks, and must be given new ones.
    pub is_parked: bool,
    restarts_queued: usize,
    pub committed: Option<i64>,
    /// The highest offset of a commit whose outcome is not known.
    pub in_doubt: Option<i64>,
    /// The last offset that the input knows to be done.
    pub reported: Option<i64>,
    pub needs_renewal: bool,
    /// The generation in which the group was last seen to hold `committed`.
    pub verified_in: Option<Generation>,
    /// Its topic was replaced, so nothing more of it may be committed.
    pub is_disowned: bool,
}

impl Partition {
    pub fn new(id: PartitionId, assigned: AssignedPartition, accounts: Accounts, delay: Option<Duration>) -> Self {
        let mut ledger = Ledger::default();
        // So `latest` is committed at once, and means the same after a restart.
        if let Some(start) = assigned.start {
            ledger.reach(start);
        }
        Self {
            id,
            name: assigned.partition,
            reading: Reading::Open,
            fetched: FetchQueue::default(),
            arrivals: Arrivals::default(),
            delay: delay.map(Delay::new),
            held: None,
            is_delayed: false,
            unrouted: None,
            routed: VecDeque::new(),
            ledger,
            state: StateSlot::None,
            journal: None,
            accounts,
            next_sequence: 0,
            given_up_from: None,
            version: 1,
            hooks_wait: None,
            dispatch_wait: None,
            is_parked: false,
            restarts_queued: 0,
            committed: assigned.committed,
            in_doubt: None,
            reported: assigned.start,
            needs_renewal: false,
            verified_in: None,
            is_disowned: false,
        }
    }

    pub fn push(&mut self, fetched: Fetched, unix_ms: i64) {
        if let (Some(delay), Fetched::Records(_) | Fetched::Encoded(_)) = (&mut self.delay, &fetched) {
            delay.last_read = unix_ms;
        }
        // Counted even if it is dropped, because the old log's offsets must never be stored for the new one.
        self.restarts_queued += usize::from(matches!(fetched, Fetched::Restarted(_)));
        if self.reading != Reading::Closed {
            self.arrivals.note(&fetched, unix_ms);
            self.fetched.push(fetched, &self.accounts);
        }
    }

    /// Drops what is not dispatched. The next owner, or the next run, reads it again.
    pub fn close(&mut self) {
        self.reading = Reading::Closed;
        self.fetched.clear();
        (self.held, self.is_delayed, self.unrouted) = (None, false, None);
        self.routed.clear();
        (self.hooks_wait, self.dispatch_wait) = (None, None);
        if self.state.is_restoring() {
            self.state = StateSlot::None;
        }
    }

    pub fn fetched_count(&self) -> usize {
        self.fetched.len() + usize::from(self.held.is_some()) + usize::from(self.unrouted.is_some())
    }

    /// No record of it is being routed or written.
    pub fn is_idle(&self) -> bool {
        self.fetched_count() == 0 && self.routed.is_empty() && !self.ledger.has_pending()
    }

    /// The Unix time at which its oldest unsettled record was fetched.
    pub fn oldest_arrival(&mut self) -> Option<i64> {
        let settled = if self.is_idle() { i64::MAX } else { self.ledger.resume_at().map_or(0, ResumeAt::offset) };
        self.arrivals.oldest(settled)
    }

    pub fn is_waiting(&self) -> bool {
        self.hooks_wait.is_some() || self.dispatch_wait.is_some() || self.state.is_restoring()
    }

    /// The outage that it waits for, if it is one.
    pub fn trouble(&self) -> Option<&String> {
        let waits = self.dispatch_wait.iter().chain(self.hooks_wait.as_ref().map(|(waiting, _)| waiting));
        waits.flat_map(|Waiting(why)| why).next()
    }

    /// What a commit would store. A transaction counts the copies that it holds as written.
    pub fn offset_to_commit(&self, is_transactional: bool) -> Option<ResumeAt> {
        if self.is_disowned || self.restarts_queued > 0 {
            return None;
        }
        if is_transactional { self.ledger.resume_at_once_written() } else { self.ledger.resume_at() }
    }

    /// About how much memory a commit would free of the state's journal.
    pub fn state_to_commit(&self, is_transactional: bool) -> usize {
        let both = self.state.get().and_then(|state| Some((state, self.offset_to_commit(is_transactional)?)));
        both.map_or(0, |(state, offset)| state.bytes_before(offset.offset()))
    }

    /// Must follow any change to the state's journal.
    pub fn charge_journal(&mut self) {
        self.journal = self.state.get().map(|state| self.accounts.total.charge(state.journal_bytes()));
    }

    /// Moves the first thing that was fetched through the hooks, as far as it can go now. An `Err` is a batch that
    /// cannot be read, or state that is over its limit or ahead of the records.
    pub fn run_hooks(
        &mut self,
        chains: &mut Chains,
        dispatcher: &mut Dispatcher,
        budget: &Budget,
        allowance: Option<&mut Allowance>,
        time: &mut TimeSlice,
    ) -> Result<Turn, Problem> {
        let is_early = self.hooks_wait.as_ref().is_some_and(|(_, until)| time.instant() < *until);
        // If it holds nothing else, it is the hooks themselves that are stuck, and they must try again.
        let is_paused = self.reading == Reading::Paused && (self.ledger.has_pending() || !self.routed.is_empty());
        if is_early || is_paused || self.state.is_restoring() {
            self.hooks_wait.take_if(|_| !is_early);
            return Ok(Turn::Parked);
        }
        self.hooks_wait = None;
        if self.unrouted.is_none() && self.held.is_none() {
            self.is_delayed = self.waits_compressed(time.now());
            if self.is_delayed {
                return Ok(Turn::Delayed);
            }
            // A batch that can stay sealed is not inflated only to wait for word of its topic.
            if let Some(first) = self.fetched.forwardable(dispatcher.settings.forwarding())
                && chains.blind_version().is_some()
                && let Err(waiting) = dispatcher.find_default_topic(first.origin(), time.instant())
            {
                self.hooks_wait = Some((waiting, time.instant()));
                return Ok(Turn::Parked);
            }
            self.take_fetched(chains, dispatcher, budget, time.now())?;
        }
        if let Some(held) = self.held.as_ref().filter(|_| self.unrouted.is_none()) {
            let ready = held.ready(self.delay.as_ref(), allowance, time.now());
            self.is_delayed = matches!(ready, Err(Hindrance::NotDue));
            match ready {
                Ok(count) => self.release(count, chains, time.now()),
                Err(Hindrance::NotDue) => return Ok(Turn::Delayed),
                Err(Hindrance::OverRate) => return Ok(Turn::OutOfTime),
            }
        }
        let turn = self.advance(chains, dispatcher, time);
        if let Some(state) = self.state.get_mut() {
            state.check_limit()?;
            self.charge_journal();
        }
        Ok(match turn {
            Turn::Done if self.held.is_some() || self.fetched.is_amid_batch() => Turn::Partly,
            turn => turn,
        })
    }

    /// Whether the first batch's header shows that its first record is not due.
    fn waits_compressed(&self, now: Now) -> bool {
        let (Some(delay), Some(first)) = (&self.delay, self.fetched.first_unopened()) else { return false };
        let stored = first.stored();
        stored.first_timestamp().is_some_and(|time| !delay.is_due(stored.base_offset(), Some(time), now.unix_ms))
    }

    fn take_fetched(
        &mut self,
        chains: &Chains,
        dispatcher: &mut Dispatcher,
        budget: &Budget,
        now: Now,
    ) -> Result<(), Problem> {
        let holds_records = dispatcher.settings.holds_records();
        if !holds_records && self.forward_sealed(chains, dispatcher, now.instant) {
            return Ok(());
        }
        let inflation = Inflation { limit: dispatcher.settings.batch_limit, part_bytes: budget.part_bytes() };
        let horizon = self.delay.as_ref().map_or(i64::MAX, |delay| delay.horizon(now.unix_ms));
        let taken = self.fetched.take(dispatcher.settings.forwarding(), inflation, horizon, dispatcher.fan_out)?;
        match (self.state.get(), &taken) {
            (Some(state), Some(Queued::Restarted(offset))) => state.require_unseen(&self.name, *offset)?,
            (Some(state), Some(Queued::Reached(offset))) if state.is_untouched() => {
                state.require_unseen(&self.name, *offset)?
            }
            (Some(state), Some(Queued::Records(batch))) if state.is_untouched() && !batch.is_empty() => {
                state.require_unseen(&self.name, batch.offset(0))?;
            }
            _ => {}
        }
        match taken {
            None => {}
            Some(Queued::Records(batch)) if batch.is_empty() => {}
            Some(Queued::Records(batch)) if holds_records => self.held = Some(Held::new(batch, &self.accounts)),
            Some(Queued::Records(batch)) => self.begin_pass(batch, chains, now),
            Some(Queued::Reached(offset)) => self.routed.push_back(Queued::Reached(offset)),
            Some(Queued::Restarted(offset)) => {
                if let Some(delay) = &mut self.delay {
                    delay.forget();
                }
                self.routed.push_back(Queued::Restarted(offset));
            }
        }
        Ok(())
    }

    fn release(&mut self, count: u32, chains: &Chains, now: Now) {
        if let Some((front, rest)) = self.held.take().map(|held| held.split(count)) {
            self.held = rest;
            self.begin_pass(front, chains, now);
        }
    }

    fn begin_pass(&mut self, batch: Batch, chains: &Chains, now: Now) {
        if let Some(state) = self.state.get_mut() {
            state.begin(&batch, now.unix_ms);
        }
        let (_mark, pass) = (self.accounts.unrouted.charge(batch.memory()), GuardedPass::new(&batch, chains));
        self.unrouted = Some(Unrouted { source: self.admit(batch), pass, began: now.instant, _mark });
    }

    fn admit(&mut self, batch: Batch) -> Rc<SourceBatch> {
        let source = SourceBatch::new(batch, self.id, self.next_sequence, &self.accounts.total);
        self.next_sequence += u64::from(source.batch.len());
        source
    }

    /// Returns false if the first batch must be inflated.
    fn forward_sealed(&mut self, chains: &Chains, dispatcher: &mut Dispatcher, now: Instant) -> bool {
        if self.routed.is_empty()
            && dispatcher.settings.tracer.is_none()
            && let Some(encoded) = self.fetched.forwardable(dispatcher.settings.forwarding())
            && let Some(version) = chains.blind_version()
            && let Some((destination, _)) = dispatcher.place_unchanged(encoded.origin(), now)
            && dispatcher.producer.takes_sealed(&destination, encoded.stored())
            && let Some(batch) = self.fetched.take_sealed()
        {
            let source = self.admit(batch);
            self.note_version(&version, &source.batch, 0);
            dispatcher.forward(&source, version, destination, &mut self.ledger, now);
            return true;
        }
        false
    }

    fn note_version(&mut self, version: &VersionHandle, batch: &Batch, record: u32) {
        if std::mem::replace(&mut self.version, version.number()) != version.number() {
            info!("version {} takes over at {}", version.number(), batch.describe(record));
        }
    }

    fn advance(&mut self, chains: &mut Chains, dispatcher: &mut Dispatcher, time: &mut TimeSlice) -> Turn {
        let Some(Unrouted { source, pass, began, .. }) = &mut self.unrouted else { return Turn::Done };
        match pass.advance(&source.batch, chains, dispatcher, self.state.get_mut(), time) {
            GuardedProgress::Routed(mut routed) => {
                let (source, version) = (Rc::clone(source), pass.version().clone());
                routed.drop_written(&source.batch, &dispatcher.settings.routing);
                if let Some(tracer) = &dispatcher.settings.tracer {
                    source.spans.borrow_mut().extend(tracer.trace(&source.batch, &mut routed, *began));
                }
                if !routed.records.is_empty() {
                    self.note_version(&version, &source.batch, routed.records.start);
                }
                if let Some(state) = self.state.get_mut() {
                    state.finalize(&source.batch, routed.records.clone());
                }
                self.fetched.is_taken_apart = !routed.is_whole();
                let is_last = routed.records.end == source.batch.len();
                let mut records = RoutedRecords::new(&source, &version, routed, time.instant());
                if !self.routed.is_empty() {
                    dispatcher.prepare(&mut records, time.instant());
                }
                self.routed.push_back(Queued::Records(records));
                if !is_last {
                    return Turn::Partly;
                }
                self.unrouted = None;
                Turn::Done
            }
            GuardedProgress::Done => {
                self.unrouted = None;
                Turn::Done
            }
            GuardedProgress::OutOfTime => Turn::OutOfTime,
            GuardedProgress::Outage(why) => {
                self.hooks_wait = Some((Waiting(Some(why)), time.instant() + HOOK_RETRY));
                Turn::Parked
            }
            GuardedProgress::Waiting(waiting) => {
                self.hooks_wait = Some((waiting, time.instant()));
                Turn::Parked
            }
        }
    }

    /// Turns what is routed into writes, up to the first record that must wait. Returns true if it has stopped for
    /// lack of room. An `Err` is the decision to stop.
    pub fn dispatch(
        &mut self,
        dispatcher: &mut Dispatcher,
        chains: &mut Chains,
        budget: &Budget,
        time: &TimeSlice,
    ) -> Result<bool, Problem> {
        while let Some(queued) = self.routed.front_mut() {
            match queued {
                // A backlog grows as it is dispatched, if its records become dead letters.
                Queued::Records(records)
                    if records.has_waited() && self.ledger.has_pending() && !budget.has_room_to_route() =>
                {
                    return Ok(true);
                }
                Queued::Records(records) => {
                    self.dispatch_wait = dispatcher.dispatch(records, &mut self.ledger, chains, time.now())?;
                    if self.dispatch_wait.is_some() {
                        return Ok(false);
                    }
                }
                Queued::Reached(offset) => self.ledger.reach(*offset),
                Queued::Restarted(offset) => {
                    self.ledger.restart(*offset);
                    self.restarts_queued -= 1;
                }
            }
            self.routed.pop_front();
        }
        Ok(false)
    }

    /// Whether `dispatch` would only meet the same record again, unless there is news.
    pub fn is_dispatch_waiting(&self) -> bool {
        self.dispatch_wait.is_some()
    }
}

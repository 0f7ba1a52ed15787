//! The loop of one worker. It never blocks but to sleep, so it always serves its group in time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::intake::{Intake, Pause};
use super::lineup::Lineup;
use super::watchdog::Watchdog;
use super::{Chain, Dispatcher, Rollout};
use crate::config::Job;
use crate::flow::{Claim, Event, Outcome, Position, Source};
use crate::problem::Problem;
use crate::sandbox::Module;
use crate::telemetry::{Health, Metrics};

/// How long modules may run before the worker looks around again.
const SLICE: Duration = Duration::from_millis(20);
/// How often it looks at offsets and its health, and so the longest that it sleeps.
const BOOKKEEPING: Duration = Duration::from_millis(100);
/// For the last commit after a drain that failed, and for leaving the group.
const GRACE: Duration = Duration::from_secs(3);

/// What the workers of one run have in common.
pub struct Shared {
    pub job: Arc<Job>,
    pub rollout: Arc<Rollout>,
    pub metrics: Arc<Metrics>,
    pub health: Health,
    pub should_stop: AtomicBool,
}

impl Shared {
    /// `chains` has one for each worker.
    pub fn new(job: Arc<Job>, modules: Vec<Arc<Module>>, chains: Vec<Chain>, metrics: &Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self {
            rollout: Arc::new(Rollout::new(modules, chains, &job.reload, metrics)),
            health: Health::new(job.workers),
            should_stop: AtomicBool::new(false),
            metrics: Arc::clone(metrics),
            job,
        })
    }
}

pub fn current_thread_waker() -> Waker {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }

        fn wake_by_ref(self: &Arc<Self>) {
            self.0.unpark();
        }
    }
    Arc::new(Unpark(thread::current())).into()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// Finishing its writes, until this deadline.
    Draining(Instant),
    /// No more writes will finish. Committing what has settled, until this deadline.
    Leaving(Instant),
}

pub struct Worker {
    shared: Arc<Shared>,
    source: Box<dyn Source>,
    intake: Intake,
    lineup: Lineup,
    dispatcher: Dispatcher,
    phase: Phase,
    revoking: Option<(Vec<Claim>, Instant)>,
    /// Not told to the modules yet, because the acknowledgements of a transaction come first.
    commits: Vec<Vec<Position>>,
    problem: Option<Problem>,
    watchdog: Watchdog,
    next_bookkeeping: Instant,
    reported_bytes: i64,
}

impl Worker {
    /// `budget` is the bytes that it may hold for records that have not settled.
    pub fn new(
        index: usize,
        shared: &Arc<Shared>,
        source: Box<dyn Source>,
        dispatcher: Dispatcher,
        budget: usize,
    ) -> Self {
        Self {
            shared: Arc::clone(shared),
            source,
            intake: Intake::new(budget),
            lineup: Lineup::new(&shared.rollout, index),
            dispatcher,
            phase: Phase::Running,
            revoking: None,
            commits: Vec::new(),
            problem: None,
            watchdog: Watchdog::new(index),
            next_bookkeeping: Instant::now(),
            reported_bytes: 0,
        }
    }

    pub fn run(mut self) -> Result<(), Problem> {
        loop {
            if self.phase == Phase::Running && self.shared.should_stop.load(Ordering::Relaxed) {
                self.drain(self.source.can_replay());
            }
            self.hear_source();
            self.hear_outputs();
            self.lineup.sync();

            let until = Instant::now() + SLICE;
            let is_told = self.lineup.deliver(until);
            if is_told {
                self.commits.drain(..).for_each(|offsets| self.lineup.commit(&offsets));
            }
            let is_sealing = self.seal();
            let is_busy = !is_told || (!is_sealing && self.route(until));
            let now = Instant::now();
            let due = self
                .flush(now, is_sealing)
                .into_iter()
                .chain(self.source.transaction_due().filter(|_| !is_sealing))
                .min();
            if self.keep_books(now, is_told) {
                break;
            }
            if !is_busy {
                thread::park_timeout(
                    due.map_or(self.next_bookkeeping, |due| due.min(self.next_bookkeeping))
                        .saturating_duration_since(now),
                );
            }
        }
        self.shared.metrics.bytes_in_flight.dec_by(self.reported_bytes);
        self.commits.drain(..).for_each(|offsets| self.lineup.commit(&offsets));
        self.lineup.close();
        self.source.close(Instant::now() + GRACE);
        self.problem.map_or(Ok(()), Err)
    }

    /// Reads no more, and takes the other workers along.
    fn drain(&mut self, drop_unrouted: bool) {
        self.shared.should_stop.store(true, Ordering::Relaxed);
        self.source.stop();
        self.intake.drop_unrouted(|_| drop_unrouted);
        if self.phase == Phase::Running {
            if self.problem.is_none() && self.source.is_joining() {
                info!("waiting for the group to answer, so that no member is left behind in it");
            }
            self.phase = Phase::Draining(Instant::now() + self.shared.job.drain_timeout);
        }
    }

    /// A record has stopped the router, so nothing that follows it may be routed.
    fn halt(&mut self, problem: Problem) {
        self.problem.get_or_insert(problem);
        self.drain(true);
    }

    fn leave(&mut self, problem: Option<Problem>) {
        self.problem = self.problem.take().or(problem);
        self.drain(true);
        self.dispatcher.outputs.abandon(&|_| true);
        if !matches!(self.phase, Phase::Leaving(_)) {
            self.phase = Phase::Leaving(Instant::now() + GRACE);
        }
    }

    fn hear_source(&mut self) {
        let mut events = Vec::new();
        let result = self.source.poll(&mut events);
        for event in events {
            match event {
                Event::Committed(offsets) => self.commits.push(offsets),
                Event::Revoked(claims) => {
                    self.intake.drop_unrouted(|claim| claims.contains(&claim));
                    self.revoking = Some((claims, Instant::now() + self.shared.job.drain_timeout));
                }
                Event::Lost(claims) => {
                    self.revoking = None;
                    self.forget(&claims);
                }
            }
        }
        result.unwrap_or_else(|error| self.halt(Problem::from_error(&error)));
    }

    fn forget(&mut self, claims: &[Claim]) {
        self.intake.drop_unrouted(|claim| claims.contains(&claim));
        self.dispatcher.outputs.abandon(&|write| claims.contains(&write.held.share.claim));
        claims.iter().for_each(|&claim| self.intake.forget(claim));
    }

    fn hear_outputs(&mut self) {
        let mut outcomes = Vec::new();
        let result = self.dispatcher.outputs.poll(&mut outcomes);
        for outcome in outcomes {
            if matches!(outcome, Outcome::Closed) {
                self.leave(None);
            }
            self.dispatcher.conclude(outcome, &mut self.lineup).unwrap_or_else(|problem| self.halt(problem));
        }
        result.unwrap_or_else(|error| self.leave(Some(Problem::from_error(&error))));
    }

    /// Ends the transaction if it is time. Returns true while that waits for copies, and no more may be routed.
    fn seal(&mut self) -> bool {
        let is_due = |source: &dyn Source| source.transaction_due().map(|due| due <= Instant::now());
        // At half, so that there is room to route in while it commits.
        if self.intake.is_half_full() || self.revoking.is_some() {
            self.source.hasten();
        }
        let Some(is_time) = is_due(&*self.source) else { return false };
        if is_time || self.phase != Phase::Running {
            self.commit();
        }
        is_due(&*self.source) == Some(true)
    }

    fn advance(&mut self) {
        let is_transactional = self.source.transaction_due().is_some();
        for (&claim, share) in &self.intake.shares {
            let ledger = share.ledger.borrow();
            let resume_at = if is_transactional { ledger.horizon() } else { ledger.resume_at() };
            resume_at.into_iter().for_each(|resume_at| self.source.advance(claim, resume_at));
        }
    }

    fn commit(&mut self) {
        // The copies that were given up on leaving would be missing from the transaction.
        if self.source.transaction_due().is_none() || !matches!(self.phase, Phase::Leaving(_)) {
            self.advance();
            self.source.commit();
        }
    }

    /// Returns whether there may be more to do right away.
    fn route(&mut self, until: Instant) -> bool {
        let may_read = self.intake.is_empty() && !self.intake.is_full();
        let has_halted = self.problem.is_some() || matches!(self.phase, Phase::Leaving(_));
        if may_read && !has_halted {
            let mut inputs = Vec::new();
            let result = self.source.read(&mut inputs);
            self.intake.queue.extend(inputs);
            if let Err(error) = result {
                self.problem = Some(Problem::from_error(&error));
                self.drain(false);
            }
        }
        if self.intake.is_empty() {
            return false;
        }
        let pause = self.intake.route(&self.shared.job, &mut self.lineup, &mut self.dispatcher, until);
        pause.map_err(|problem| {
            // It comes before any error of the source's, which was about a later record.
            self.problem = None;
            self.halt(problem);
        }) != Ok(Pause::Blocked)
    }

    fn flush(&mut self, now: Instant, is_sealing: bool) -> Option<Instant> {
        let hurry = is_sealing || self.phase != Phase::Running || self.revoking.is_some() || self.intake.is_full();
        self.dispatcher.outputs.flush(now, hurry).unwrap_or_else(|error| {
            self.leave(Some(Problem::from_error(&error)));
            None
        })
    }

    /// Returns true when the worker is done.
    fn keep_books(&mut self, now: Instant, is_told: bool) -> bool {
        let has_ended = self.source.has_ended() || self.problem.is_some() || matches!(self.phase, Phase::Leaving(_));
        if now < self.next_bookkeeping && !has_ended && self.revoking.is_none() {
            return false;
        }
        self.advance();
        if now >= self.next_bookkeeping {
            self.next_bookkeeping = now + BOOKKEEPING;
            self.report(now);
        }
        self.finish_revoking(now);

        let is_drained = is_told && self.intake.is_empty() && self.intake.shares.values().all(|share| share.is_idle());
        let is_leaving = matches!(self.phase, Phase::Leaving(_));
        if has_ended && (is_drained || is_leaving) {
            self.commit();
            if self.source.is_all_committed() || (is_leaving && self.source.transaction_due().is_some()) {
                let has_time = matches!(self.phase, Phase::Draining(deadline) if now < deadline);
                return !(has_time && self.problem.is_none() && self.source.is_joining());
            }
        }
        match self.phase {
            Phase::Draining(deadline) if now >= deadline => {
                let why = self.trouble(now).unwrap_or_else(|| "records are still in flight".to_owned());
                let timeout = self.shared.job.drain_timeout;
                let help = if self.source.transaction_due().is_some() {
                    "nothing is lost: they are not committed, and the next run reads them again"
                } else if self.source.can_replay() {
                    "nothing is lost: the next run reads those records again, and may write them twice"
                } else {
                    "the count of written records says how far the input got"
                };
                self.leave(Some(
                    Problem::failed(format!("gave up after `drain_timeout` ({timeout:?}): {why}")).help(help),
                ));
                false
            }
            Phase::Leaving(deadline) => now >= deadline,
            _ => false,
        }
    }

    fn finish_revoking(&mut self, now: Instant) {
        let Some((claims, deadline)) = &self.revoking else { return };
        let is_idle = claims.iter().all(|claim| self.intake.shares.get(claim).is_none_or(|share| share.is_idle()));
        if now >= *deadline {
            let fate = if self.source.transaction_due().is_some() { "are aborted" } else { "may be written twice" };
            warn!("giving up partitions that did not drain within `drain_timeout`; some records {fate}");
        } else if !is_idle {
            return;
        } else if !claims.iter().all(|&claim| self.source.is_committed(claim)) {
            return self.commit();
        }
        self.revoking.take().into_iter().for_each(|(claims, _)| self.forget(&claims));
        self.source.release().unwrap_or_else(|error| self.halt(Problem::from_error(&error)));
    }

    fn trouble(&mut self, now: Instant) -> Option<String> {
        self.dispatcher.outputs.trouble(now).or_else(|| self.intake.outage.clone()).or_else(|| self.source.trouble())
    }

    fn report(&mut self, now: Instant) {
        self.intake.weigh_ledgers();
        let bytes = self.intake.bytes_held() as i64;
        self.shared.metrics.bytes_in_flight.inc_by(bytes - std::mem::replace(&mut self.reported_bytes, bytes));
        let phase = if self.phase == Phase::Running {
            self.source.is_starting().then_some("starting")
        } else {
            Some("stopping")
        };
        let trouble = self.trouble(now);
        self.watchdog.observe(&self.shared.health, now, trouble, phase);
    }
}

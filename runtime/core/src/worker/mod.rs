//! One worker: it hears events, does a slice of work, and says what it needs. It never waits.

mod rebalance;
mod restore;
mod shutdown;

use std::sync::Arc;
use std::time::{Duration, Instant};

use self::rebalance::Revocation;
use self::restore::Restores;
pub use self::shutdown::GRACE;
use self::shutdown::Phase;
use crate::committer::{Committer, CommitterState, Recovery};
use crate::data_path::DataPath;
use crate::dispatcher::Dispatcher;
use crate::partition::{Partition, Reading};
use crate::send_queue::Urgency;
use crate::{
    Commits, Destination, Event, InputStatus, Metrics, Now, Problem, ProduceError, ReadEvent, ReadRequest, Receipt,
    Rejection, Request, Rollout, Settings, TimeSlice, WriteEvent,
};

/// How long modules may run before the worker hears its events again.
const SLICE: Duration = Duration::from_millis(20);
/// How often it looks at what is stuck and reports its progress.
const TICK: Duration = Duration::from_millis(100);
/// One that has heard nothing for this long, and holds nothing, needs no ticks. Waking is all that an idle job costs.
const QUIET: Duration = Duration::from_secs(1);
/// Well inside the shortest `offsets.retention.minutes`, which is 1.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(20);

/// When a worker wants its next step, if no event comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Busy,
    Sleep(Instant),
    Done,
}

pub struct Worker {
    index: usize,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    path: DataPath,
    committer: Committer,
    phase: Phase,
    problem: Option<Problem>,
    revocation: Option<Revocation>,
    restores: Restores,
    input: InputStatus,
    is_fetching: bool,
    /// The last fetch was answered at once, with most of what it asked for.
    has_backlog: bool,
    has_input_ended: bool,
    has_stopped_input: bool,
    last_heard: Instant,
    next_tick: Instant,
    next_renewal: Instant,
    reported_bytes: i64,
    reported_delayed: i64,
    reported_restoring: i64,
}

impl Worker {
    pub fn new(
        index: usize,
        settings: &Arc<Settings>,
        rollout: &Arc<Rollout>,
        metrics: &Arc<Metrics>,
        now: Now,
    ) -> Self {
        Self {
            index,
            settings: Arc::clone(settings),
            metrics: Arc::clone(metrics),
            path: DataPath::new(index, settings, rollout, metrics),
            committer: Committer::new(settings, metrics, now.instant),
            phase: Phase::Running,
            problem: None,
            revocation: None,
            restores: Restores::default(),
            input: InputStatus::default(),
            is_fetching: false,
            has_backlog: false,
            has_input_ended: false,
            has_stopped_input: false,
            last_heard: now.instant,
            next_tick: now.instant,
            next_renewal: now.instant,
            reported_bytes: 0,
            reported_delayed: 0,
            reported_restoring: 0,
        }
    }

    pub fn handle(&mut self, event: Event, now: Now) {
        self.last_heard = now.instant;
        match event {
            Event::Read(event) => self.handle_read(event, now),
            Event::Group(event) => self.handle_group(event, now.instant),
            Event::Write(event) => self.handle_write(event, now),
            Event::Commit(event) => self.committer.hear(event),
            Event::Metadata(event) => {
                self.path.dispatcher.producer.metadata.hear(event);
                self.path.has_news = true;
            }
            Event::Restored(Ok(restoration)) => self.handle_restored(restoration, now.instant),
            Event::Restored(Err(problem)) => self.halt(problem, now.instant),
            Event::Paused(is_paused) => self.path.is_paused = is_paused && !self.is_stopping(),
            Event::Stop if self.phase == Phase::Running => self.drain(self.settings.can_replay(), now.instant),
            Event::Stop => {}
        }
    }

    fn handle_read(&mut self, event: ReadEvent, now: Now) {
        match event {
            ReadEvent::Fetched(fetched) => {
                self.is_fetching = false;
                let bytes: usize = fetched.iter().map(|(_, fetched)| fetched.memory()).sum();
                self.has_backlog = bytes >= self.path.budget.fetch_bytes() / 2;
                for (partition, fetched) in fetched {
                    self.path.assignment.push(&partition, fetched, now.unix_ms);
                }
            }
            ReadEvent::Grown(ends) => {
                for end in ends {
                    let partition = self.path.assignment.named_mut(&end.topic_partition());
                    if let Some(delay) = partition.and_then(|partition| partition.delay.as_mut()) {
                        delay.see_end(end.offset, now.unix_ms);
                    }
                }
            }
            ReadEvent::Ended => self.has_input_ended = true,
            ReadEvent::Failed(problem) => {
                self.problem.get_or_insert(problem);
                // A drain has a deadline, and the next run would fail at the same place without routing them.
                if !self.settings.holds_records() {
                    self.drain(self.path.is_paused && self.settings.can_replay(), now.instant);
                }
            }
            ReadEvent::Status(status) => self.input = status,
        }
    }

    fn handle_write(&mut self, event: WriteEvent, now: Now) {
        match event {
            WriteEvent::Produced { destination, receipts, error } => {
                self.handle_produced(&destination, &receipts, error, now);
            }
            WriteEvent::Closed => self.leave(None, now.instant),
            WriteEvent::Failed(problem) => self.leave(Some(problem), now.instant),
            WriteEvent::Trouble(cluster, error) => self.path.dispatcher.producer.note_last_error(cluster, error),
            WriteEvent::Throttled(cluster, until) => self.path.dispatcher.producer.note_throttle(cluster, until),
            WriteEvent::RoundTrip(cluster, time) => self.path.dispatcher.producer.note_round_trip(cluster, time),
        }
    }

    fn handle_produced(
        &mut self,
        destination: &Destination,
        receipts: &[Receipt],
        error: Option<ProduceError>,
        now: Now,
    ) {
        let producer = &mut self.path.dispatcher.producer;
        if let (None, Some(_), Some(queued)) = (&error, destination.topic(), producer.oldest_in_flight(destination)) {
            self.metrics.observe_delivery(now.instant.saturating_duration_since(queued));
        }
        let has_unwanted = producer.has_unwanted_in_flight(destination, &self.path.assignment);
        let answer = producer.hear(destination, receipts, error.as_ref(), now.instant);
        self.path.written(destination, answer.written);
        let too_large = matches!(error, Some(ProduceError::Rejected(Rejection { too_large: true, .. })));
        for (write, why) in answer.rejected {
            if let Err(problem) = self.path.rejected(destination, write, &why, too_large, now) {
                self.halt_amid_writes(problem, now.instant);
            }
        }
        if has_unwanted {
            self.path.dispatcher.producer.drop_unwanted(&mut self.path.assignment);
        }
        if let Some(error) = error.filter(ProduceError::spoils_transaction) {
            self.committer.hear_of_failed_batch(destination, &error, now.instant);
        }
    }

    /// Later records may have left for other destinations, and a transaction must not commit those.
    fn halt_amid_writes(&mut self, problem: Problem, now: Instant) {
        self.halt(problem, now);
        self.abort_if_unwanted_was_sent();
    }

    /// Does what can be done now, which takes one slice of the modules' time at most.
    pub fn step(&mut self, now: Now, requests: &mut Vec<Request>) -> Flow {
        let mut time = TimeSlice::new(now, SLICE);
        self.has_backlog &= !self.is_fetching;
        self.path.follow_rollout();
        if let Some(allowance) = &mut self.path.allowance {
            allowance.renew(now.instant);
        }
        self.restores.ask(requests);
        if now.instant >= self.next_tick {
            self.tick(now.instant, requests);
            self.report(now.unix_ms);
            self.report_outputs(now.instant);
        }
        if let Err(problem) = self.committer.take_answer(&mut self.path, now.instant, requests) {
            self.halt(problem, now.instant);
        }
        let owes_nothing = self.path.chains.deliver(&mut self.path.assignment, &mut time);
        if owes_nothing && let Err(problem) = self.path.route(&self.committer, &mut time, requests) {
            // It comes before any error of the input's, which was about a later record.
            self.problem = None;
            self.halt(problem, time.instant());
        }

        let now = time.instant();
        self.path.release_letters(now);
        if self.is_done(owes_nothing, now) {
            return Flow::Done;
        }
        let is_urgent = self.is_commit_urgent();
        self.committer.proceed(&mut self.path, is_urgent, now, requests);
        let next_batch = self.send(now, requests);
        self.finish_revocation(now, requests);
        // Between ticks, a partition that has just become stuck could take all the room that is left.
        if !self.is_fetching && self.path.budget.must_pause_stuck_partitions() {
            self.path.pause_stuck(false, requests);
        }
        self.fetch(now, requests);

        if !owes_nothing || (self.path.may_route(&self.committer) && self.path.assignment.current().is_some()) {
            return Flow::Busy;
        }
        if self.is_quiet(now) {
            return Flow::Sleep(now + self.settings.longest_sleep);
        }
        let wakes = [next_batch, self.path.next_turn(), self.committer.wake_at(&self.path.dispatcher.producer, now)];
        Flow::Sleep(wakes.into_iter().flatten().fold(self.next_tick, Instant::min))
    }

    fn is_quiet(&self, now: Instant) -> bool {
        now >= self.last_heard + QUIET
            && !self.is_stopping()
            && self.committer.state() == CommitterState::Open
            && self.reported_bytes == 0
            && self.path.assignment.iter().all(|partition| partition.is_idle() && partition.reading == Reading::Open)
            && self.path.assignment.offsets_to_commit().is_empty()
    }

    fn tick(&mut self, now: Instant, requests: &mut Vec<Request>) {
        (self.next_tick, self.path.has_news) = (now + TICK, true);
        self.path.chains.close_unused(now);
        self.path.dispatcher.producer.tidy(now);
        match self.path.dispatcher.producer.review_stalled(now) {
            Ok(Some(missing)) => self.committer.hear_of_missing_topic(&missing),
            Ok(None) => {}
            Err(problem) => self.leave(Some(problem), now),
        }
        self.path.pause_stuck(true, requests);
        self.sweep_state();
        let progress = self.path.assignment.take_progress();
        if !progress.is_empty() {
            requests.push(Request::Read(ReadRequest::Progress(progress)));
        }
        if self.settings.renews_offsets && self.phase == Phase::Running && now >= self.next_renewal {
            self.next_renewal = now + RENEWAL_INTERVAL;
            for partition in self.path.assignment.iter_mut() {
                partition.needs_renewal = true;
            }
        }
    }

    fn report(&mut self, unix_ms: i64) {
        let oldest = self.path.assignment.iter_mut().filter_map(Partition::oldest_arrival).min();
        let age = oldest.map_or(0, |fetched| unix_ms.saturating_sub(fetched).max(0));
        self.metrics.set_oldest_unsettled(self.index, Duration::from_millis(age as u64));
        let bytes = self.path.budget.used() as i64;
        self.metrics.bytes_in_flight.inc_by(bytes - std::mem::replace(&mut self.reported_bytes, bytes));
        let delayed = self.path.assignment.iter().filter(|partition| partition.is_delayed).count() as i64;
        self.metrics.partitions_delayed.inc_by(delayed - std::mem::replace(&mut self.reported_delayed, delayed));
        let restoring = self.restoring() as i64;
        self.metrics
            .partitions_restoring
            .inc_by(restoring - std::mem::replace(&mut self.reported_restoring, restoring));
    }

    fn report_outputs(&mut self, now: Instant) {
        let Dispatcher { producer, outputs, .. } = &mut self.path.dispatcher;
        let troubles = producer.troubles(now);
        for ((cluster, _), output) in self.settings.routing.outputs().zip(outputs) {
            output.set_waiting(troubles.contains_key(&cluster) || producer.metadata.outage(cluster).is_some());
        }
    }

    fn is_commit_urgent(&self) -> bool {
        if self.settings.state.is_some() && self.path.assignment.state_to_commit() >= self.settings.memory / 4 {
            return true;
        }
        if self.settings.is_transactional() {
            // At half, so that there is room to route in while it commits.
            let is_filling = self.path.dispatcher.producer.new_bytes > 0 && self.path.budget.is_half_spent();
            return is_filling || self.is_stopping() || self.revocation.is_some();
        }
        let is_last = self.has_ended() && (self.is_leaving() || self.path.assignment.iter().all(Partition::is_idle));
        is_last || (self.revocation.is_some() && self.revoked().all(Partition::is_idle))
    }

    /// Returns when more batches will be due.
    fn send(&mut self, now: Instant, requests: &mut Vec<Request>) -> Option<Instant> {
        self.path.dispatcher.producer.take_requests(requests);
        if !self.committer.may_send() {
            return None;
        }
        let producer = &self.path.dispatcher.producer;
        let is_blocked = !self.committer.accepts_writes(producer)
            || !self.path.budget.has_room_to_fetch()
            || (!producer.has_batches_in_flight() && self.has_read_enough(now));
        let urgency = if is_blocked || self.is_stopping() || self.revocation.is_some() {
            Urgency::Now
        } else if self.has_backlog && self.path.prefetch().is_scattered {
            Urgency::Low
        } else {
            Urgency::Usual
        };
        let (batches, next_due) = self.path.dispatcher.producer.take_batches(urgency, now);
        if !batches.is_empty() {
            self.committer.begin_writing(now, requests);
            requests.extend(batches);
        }
        while let Some((destination, write, problem)) = self.path.dispatcher.producer.unreadable.pop() {
            if let Err(problem) = self.path.stop_at(&destination, write, problem) {
                self.halt_amid_writes(problem, now);
            }
        }
        // A transaction keeps all that is inflated of a refused batch, and cannot end before it has every copy.
        let is_overdrawn = self.settings.is_transactional() && self.path.budget.is_overdrawn();
        if is_overdrawn && self.path.dispatcher.producer.stop_sealing() {
            self.committer.abort(Recovery::Rewind);
        }
        next_due
    }

    /// Never under `exactly_once`, where the next transaction is filled while the last commits.
    fn has_read_enough(&self, now: Instant) -> bool {
        !self.settings.is_transactional() && self.path.dispatcher.producer.is_well_fed(now)
    }

    fn fetch(&mut self, now: Instant, requests: &mut Vec<Request>) {
        if self.is_stopping() && !std::mem::replace(&mut self.has_stopped_input, true) {
            requests.push(Request::Read(ReadRequest::Stop));
        }
        let is_ready = self.path.assignment.current().is_none() && self.path.budget.has_room_to_fetch();
        let is_initializing = matches!(self.committer.state(), CommitterState::Initializing { .. });
        let may_fetch = is_ready && !is_initializing && !self.path.is_paused && !self.is_fetching && !self.has_ended();
        if may_fetch && !self.has_read_enough(now) {
            self.is_fetching = true;
            let (max_bytes, prefetch) = (self.path.fetch_bytes(), self.path.prefetch());
            requests.push(Request::Read(ReadRequest::Fetch { max_bytes, prefetch }));
        }
    }

    fn is_committed(&self, partition: &Partition) -> bool {
        matches!(self.settings.commits, Commits::Never | Commits::CheckOnly)
            || !self.path.assignment.is_behind(partition)
    }

    /// Why it cannot make progress, if it cannot.
    pub fn trouble(&self, now: Instant) -> Option<String> {
        let waiting = || self.path.assignment.iter().find_map(Partition::trouble).cloned();
        let of_clusters = self.path.dispatcher.producer.troubles(now).into_values();
        of_clusters
            .reduce(|first, next| format!("{first}; {next}"))
            .or_else(waiting)
            .or_else(|| self.committer.trouble(now))
            .or_else(|| self.holding_trouble())
            .or_else(|| self.input.trouble.clone())
    }

    fn holding_trouble(&self) -> Option<String> {
        if let Some(problem) = self.problem.as_ref().filter(|_| self.settings.holds_records() && !self.is_stopping()) {
            return Some(format!("it stops once the records that it holds are routed: {}", problem.message));
        }
        let is_unread = |partition: &Partition| partition.reading == Reading::Open;
        let is_full = self.reported_delayed > 0 && self.path.budget.is_full_of_stuck();
        let why = "delayed partitions hold all that `limits.in_flight` allows, so the others are not read; raise it";
        (is_full && self.path.assignment.iter().any(is_unread)).then(|| why.to_owned())
    }

    /// It is not reading yet, but nothing is wrong.
    pub fn is_starting(&self) -> bool {
        self.input.is_joining || matches!(self.committer.state(), CommitterState::Initializing { .. })
    }

    /// It reads no more, and the other workers should follow.
    pub fn is_stopping(&self) -> bool {
        self.phase != Phase::Running
    }

    pub fn committer_state(&self) -> CommitterState {
        self.committer.state()
    }

    /// The bytes that it holds for records that have not settled.
    pub fn memory(&self) -> usize {
        self.path.budget.used()
    }

    /// Closes the modules, and says how the run ended.
    pub fn finish(self, now: Now) -> Result<(), Problem> {
        self.metrics.bytes_in_flight.dec_by(self.reported_bytes);
        self.metrics.partitions_delayed.dec_by(self.reported_delayed);
        self.metrics.partitions_restoring.dec_by(self.reported_restoring);
        self.path.chains.close(&mut TimeSlice::new(now, SLICE));
        match self.problem {
            Some(problem) => Err(problem),
            None => Ok(()),
        }
    }
}

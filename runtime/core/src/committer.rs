//! Decides every commit, in both delivery modes.
//!
//! At least once, a commit stores what each ledger says has settled, and writing goes on meanwhile:
//!
//! ```text
//! Open ──due──▶ Checking ──▶ Committing ──▶ Open
//! ```
//!
//! Exactly once, nothing is dispatched while the transaction takes in every copy, so the offsets are how far that got:
//!
//! ```text
//! Initializing ──▶ Open ──due──▶ Flushing ──▶ Checking ──▶ Verifying ──▶ Committing ──▶ Open
//!      ▲            ▲                 (a failed batch or commit, or a lost partition)
//!   (fenced)        │                                  ▼
//!                   └──resend or rewind── Aborted ◀── Aborting
//!                                            │           ▲
//!                                            └─▶ Probing ┘
//! ```
//!
//! Copies are kept until their transaction commits, so after an abort they are resent from memory and no hook runs
//! twice. With librdkafka a refused batch spoils its transaction, so the bad copies are first found in transactions
//! that are thrown away, which is probing. The worker rewinds to the group's offsets only when what it holds cannot
//! be trusted.
//!
//! The modules' state commits in the offsets' transaction. At least once, a job with state therefore goes through the
//! states of the second diagram. But its copies are outside that transaction, so it waits for none and resends none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{debug, warn};

use crate::assignment::Assignment;
use crate::data_path::DataPath;
use crate::ledger::ResumeAt;
use crate::partition::{Partition, PartitionId};
use crate::producer::Producer;
use crate::{
    CommitError, CommitEvent, CommitRequest, Commits, Destination, Generation, GroupRequest, Metrics, PATIENCE,
    Position, Problem, ProduceError, Request, Settings, Text, Topic, TopicPartition,
};

const FIRST_TRANSACTION_BYTES: usize = 4 << 20;
const MOST_TRANSACTION_BYTES: usize = 256 << 20;
const RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommitterState {
    /// Fencing every earlier producer of this worker. If one of them was its own and had copies, it then rewinds.
    Initializing {
        again: bool,
    },
    Open,
    /// Waiting until every copy is in the transaction.
    Flushing,
    /// Asking whether the topics are still the ones that were read, and for the group's generation.
    Checking,
    /// Asking whether anyone else has committed these partitions.
    Verifying,
    Committing,
    Aborting(Recovery),
    /// Waiting for the answers to the aborted transaction's batches.
    Aborted(Recovery),
    Probing,
    /// Transactions are refused.
    Stopped,
}

/// What follows an abort. Of two, the later one here is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recovery {
    Resend,
    Probe,
    Rewind,
}

use CommitterState as State;

pub struct Committer {
    state: State,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    /// The answer to the request that is out, once it has come.
    answer: Option<CommitEvent>,
    asked: Option<Instant>,
    /// The commit that is under way.
    offsets: Vec<(PartitionId, ResumeAt)>,
    generation: Generation,
    /// When the open transaction began, if one is open.
    began: Option<Instant>,
    /// The transaction must be aborted as soon as no request is out.
    must_abort: Option<Recovery>,
    due: Instant,
    not_before: Instant,
    /// Fewer after a transaction that came near its time-out, so that a slow link still gets one through.
    most_bytes: usize,
    /// Aborts in a row. Each leaves a transaction's worth of aborted copies in the topics.
    failures: u32,
    failing: Option<(Instant, String)>,
}

impl Committer {
    pub fn new(settings: &Arc<Settings>, metrics: &Arc<Metrics>, now: Instant) -> Self {
        Self {
            state: if settings.commits_in_transactions() { State::Initializing { again: false } } else { State::Open },
            settings: Arc::clone(settings),
            metrics: Arc::clone(metrics),
            answer: None,
            asked: None,
            offsets: Vec::new(),
            generation: Generation::default(),
            began: None,
            must_abort: None,
            due: now + settings.commit_interval,
            not_before: now,
            most_bytes: FIRST_TRANSACTION_BYTES,
            failures: 0,
            failing: None,
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// Whether more copies may be queued. What is queued during a commit goes into the next transaction.
    pub fn accepts_writes(&self, producer: &Producer) -> bool {
        let is_flowing = matches!(self.state, State::Open | State::Checking | State::Verifying | State::Committing);
        !self.settings.is_transactional()
            || (is_flowing && self.must_abort.is_none() && producer.new_bytes < self.most_bytes)
    }

    /// Whether the hooks may work ahead for the next transaction. One that must be small could not take all that.
    pub fn lets_hooks_run_ahead(&self) -> bool {
        self.state == State::Flushing && self.must_abort.is_none() && self.most_bytes >= self.settings.memory
    }

    pub fn may_send(&self) -> bool {
        let is_filling = matches!(self.state, State::Open | State::Flushing | State::Probing);
        !self.settings.is_transactional() || (is_filling && self.must_abort.is_none())
    }

    /// Must come before any batch is sent.
    pub fn begin_writing(&mut self, now: Instant, requests: &mut Vec<Request>) {
        if self.settings.is_transactional() {
            self.begin_transaction(now, requests);
        }
    }

    fn begin_transaction(&mut self, now: Instant, requests: &mut Vec<Request>) {
        if self.settings.commits_in_transactions() && self.began.is_none() {
            self.began = Some(now);
            requests.push(Request::Commit(CommitRequest::Begin));
        }
    }

    /// Has the next commit start without waiting for the interval.
    pub fn hurry(&mut self, now: Instant) {
        self.due = self.due.min(now);
    }

    /// Aborts the transaction if it is one that holds copies.
    pub fn abort_copies(&mut self, recovery: Recovery) {
        if self.settings.is_transactional() {
            self.abort(recovery);
        }
    }

    pub fn abort(&mut self, recovery: Recovery) {
        if self.settings.commits_in_transactions() {
            self.must_abort = self.must_abort.max(Some(recovery));
        }
    }

    /// For a batch that has spoilt the transaction which it was in.
    pub fn hear_of_failed_batch(&mut self, destination: &Destination, error: &ProduceError, now: Instant) {
        let (true, Some((_, topic))) = (self.settings.is_transactional(), destination.topic()) else { return };
        let is_aborting = self.must_abort.is_some() || matches!(self.state, State::Aborting(_) | State::Aborted(_));
        match error {
            ProduceError::TransactionFailed if is_aborting => return,
            ProduceError::TransactionFailed => {
                self.failures += 1;
                self.abort(Recovery::Resend);
            }
            ProduceError::Rejected(_) | ProduceError::Outage(_) => self.abort(Recovery::Probe),
        }
        self.note_failure(format!("`{topic}` does not take its copies"), now);
    }

    /// No transaction that has copies for it can commit. When their records are read again, they wait outside.
    pub fn hear_of_missing_topic(&mut self, topic: &Topic) {
        let is_rewinding = self.must_abort == Some(Recovery::Rewind)
            || matches!(self.state, State::Aborting(Recovery::Rewind) | State::Aborted(Recovery::Rewind));
        if self.settings.is_transactional() && !is_rewinding {
            warn!("going back to the last commit, so that the partitions with no copies for `{topic}` can go on");
            self.abort(Recovery::Rewind);
        }
    }

    fn note_failure(&mut self, why: String, now: Instant) {
        let since = self.failing.take().map_or(now, |(since, _)| since);
        self.failing = Some((since, why));
    }

    pub fn hear(&mut self, event: CommitEvent) {
        self.answer = Some(event);
    }

    fn awaits_batches(&self, producer: &Producer) -> bool {
        self.settings.is_transactional() && producer.has_batches_in_flight()
    }

    /// When it next has something to do that no event will tell it of.
    pub fn wake_at(&self, producer: &Producer, now: Instant) -> Option<Instant> {
        match self.state {
            State::Open | State::Flushing | State::Probing if self.must_abort.is_some() => Some(now),
            State::Open if self.settings.commits != Commits::Never => match self.not_before > now {
                true => Some(self.not_before),
                false => Some(self.due),
            },
            State::Aborted(_) if !self.awaits_batches(producer) => Some(self.not_before),
            State::Probing if producer.is_flushed() => Some(now),
            _ => None,
        }
    }

    /// Acts on the answer to the last request, if it has come. An `Err` stops the worker.
    pub fn take_answer(
        &mut self,
        path: &mut DataPath,
        now: Instant,
        requests: &mut Vec<Request>,
    ) -> Result<(), Problem> {
        let Some(answer) = self.answer.take().or_else(|| self.give_up_waiting(now)) else { return Ok(()) };
        self.asked = None;
        match (answer, self.state) {
            (CommitEvent::Failed(error), _) => return self.fail(error, path, now),
            (CommitEvent::Initialized, State::Initializing { again }) => {
                if again && self.settings.is_transactional() {
                    rewind(path, requests);
                    self.must_abort = None;
                }
                self.state = State::Open;
            }
            (CommitEvent::Checked(_), _) if self.settings.commits == Commits::CheckOnly => self.finish(path, now),
            (CommitEvent::Checked(generation), _) => {
                self.generation = generation;
                self.verify(&mut path.assignment, now, requests);
            }
            (CommitEvent::OffsetsFetched(stored), _) => {
                self.compare(&stored, &mut path.assignment);
                self.commit(&mut path.assignment, now, requests);
            }
            (CommitEvent::Committed, _) => self.finish(path, now),
            (CommitEvent::Aborted, State::Aborting(recovery)) => self.state = State::Aborted(recovery),
            (CommitEvent::Initialized | CommitEvent::Aborted, _) => {}
        }
        Ok(())
    }

    /// Makes the next request, if one is due. An urgent commit does not wait for the interval.
    pub fn proceed(&mut self, path: &mut DataPath, is_urgent: bool, now: Instant, requests: &mut Vec<Request>) {
        if self.asked.is_some() || self.settings.commits == Commits::Never {
            return;
        }
        let producer = &mut path.dispatcher.producer;
        match (self.state, self.must_abort) {
            (State::Stopped, _) => {}
            (State::Initializing { again }, _) => {
                self.ask(self.state, CommitRequest::Initialize { with_new_producer: again }, now, requests);
            }
            (State::Aborted(_), _) if self.awaits_batches(producer) || now < self.not_before => {}
            (State::Aborted(planned), wanted) => {
                self.recover(wanted.map_or(planned, |wanted| wanted.max(planned)), path, now, requests);
            }
            (State::Probing, Some(recovery)) => self.start_abort(recovery.max(Recovery::Probe), now, requests),
            (_, Some(recovery)) => self.start_abort(recovery, now, requests),
            (State::Probing, None) if producer.is_flushed() => self.start_abort(Recovery::Resend, now, requests),
            (State::Open, None) if now >= self.not_before => {
                let is_full = self.settings.is_transactional() && producer.new_bytes >= self.most_bytes;
                if is_urgent || is_full || now >= self.due {
                    self.state = State::Flushing;
                    self.propose(path, now, requests);
                }
            }
            (State::Flushing, None) => self.propose(path, now, requests),
            _ => {}
        }
    }

    /// This is where the offsets of a commit are chosen.
    fn propose(&mut self, path: &mut DataPath, now: Instant, requests: &mut Vec<Request>) {
        let producer = &mut path.dispatcher.producer;
        if self.settings.is_transactional() && !producer.is_flushed() {
            return;
        }
        // A partition whose log has begun anew has no offset that could go with its copies of the old one.
        let lacks_offset =
            |partition: &Partition| partition.ledger.has_pending() && partition.offset_to_commit(true).is_none();
        if self.settings.is_transactional() && path.assignment.iter().any(lacks_offset) {
            return self.abort(Recovery::Rewind);
        }
        (self.due, producer.new_bytes) = (now + self.settings.commit_interval, 0);
        self.offsets = path.assignment.offsets_to_commit();
        if self.offsets.is_empty() {
            (self.state, self.failing) = (State::Open, None);
            return;
        }
        for (id, resume_at) in &self.offsets {
            if let Some(state) = path.assignment.get_mut(*id).and_then(|partition| partition.state.get_mut()) {
                state.propose(resume_at.offset());
            }
        }
        let partitions = self.positions(&mut path.assignment).iter().map(Position::topic_partition).collect();
        self.ask(State::Checking, CommitRequest::Check(partitions), now, requests);
    }

    /// The group fences a member of an old generation, but not one that has rejoined with old work in hand.
    fn verify(&mut self, assignment: &mut Assignment, now: Instant, requests: &mut Vec<Request>) {
        if !self.settings.commits_in_transactions() || self.must_abort.is_some() {
            return self.commit(assignment, now, requests);
        }
        let mut unverified: Vec<TopicPartition> = Vec::new();
        for (id, _) in &self.offsets {
            if let Some(partition) = assignment.get_mut(*id)
                && partition.verified_in.as_ref() != Some(&self.generation)
            {
                unverified.push(partition.name.clone());
            }
        }
        if !unverified.is_empty() {
            self.ask(State::Verifying, CommitRequest::FetchOffsets(unverified), now, requests);
        } else {
            self.commit(assignment, now, requests);
        }
    }

    fn compare(&mut self, stored: &[Position], assignment: &mut Assignment) {
        let stored: BTreeMap<_, _> = stored.iter().map(|at| (at.topic_partition(), at.offset)).collect();
        for (id, _) in &self.offsets {
            let Some(partition) = assignment.get_mut(*id) else { continue };
            if partition.verified_in.as_ref() == Some(&self.generation) {
                continue;
            }
            let expected = partition.committed..=partition.committed.max(partition.in_doubt);
            if !expected.contains(&stored.get(&partition.name).copied()) {
                warn!("going back to the last commit, because something else has moved the group's offsets");
                return self.abort(Recovery::Rewind);
            }
            partition.verified_in = Some(self.generation.clone());
        }
    }

    fn commit(&mut self, assignment: &mut Assignment, now: Instant, requests: &mut Vec<Request>) {
        let offsets = self.positions(assignment);
        if offsets.is_empty() || self.must_abort.is_some() {
            self.state = State::Open;
            return;
        }
        self.begin_transaction(now, requests);
        let (generation, mut state) = (self.generation.clone(), Vec::new());
        for (id, _) in &self.offsets {
            let Some(partition) = assignment.get_mut(*id) else { continue };
            state.extend(partition.state.get().into_iter().flat_map(|state| state.changelog(&partition.name)));
        }
        self.ask(State::Committing, CommitRequest::Commit { offsets, generation, state }, now, requests);
    }

    /// The commit that is under way, without the partitions that have gone since it was proposed.
    fn positions(&self, assignment: &mut Assignment) -> Vec<Position> {
        let position =
            |&(id, resume_at): &(PartitionId, ResumeAt)| Some(assignment.get_mut(id)?.name.at(resume_at.offset()));
        self.offsets.iter().filter_map(position).collect()
    }

    fn finish(&mut self, path: &mut DataPath, now: Instant) {
        if let (Some(began), Some(timeout)) = (self.began.take(), self.settings.transaction_timeout()) {
            self.metrics.transactions("committed").inc();
            self.resize(now - began < timeout / 4 + self.settings.commit_interval);
            for (destination, written) in path.dispatcher.producer.take_committed() {
                path.written(&destination, written);
            }
        }
        let mut moved = Vec::new();
        for (id, resume_at) in self.offsets.drain(..) {
            let Some(partition) = path.assignment.get_mut(id) else { continue };
            (partition.needs_renewal, partition.in_doubt) = (false, None);
            if let Some(state) = partition.state.get_mut() {
                state.forget_proposed();
                partition.charge_journal();
            }
            if partition.committed.replace(resume_at.offset()) != Some(resume_at.offset()) {
                moved.push(partition.name.at(resume_at.offset()));
            }
        }
        if !moved.is_empty() && self.settings.commits != Commits::CheckOnly {
            path.chains.owe_commit(moved);
        }
        (self.state, self.failures, self.failing) = (State::Open, 0, None);
    }

    fn fail(&mut self, error: CommitError, path: &mut DataPath, now: Instant) -> Result<(), Problem> {
        let is_committing = matches!(self.state, State::Checking | State::Verifying | State::Committing);
        if let (State::Aborting(recovery), false) = (self.state, self.settings.is_transactional()) {
            // A new producer ends the transaction too, but at least once it brings no rewind with it.
            self.abort(recovery);
        }
        self.state = State::Open;
        self.not_before = now + RETRY;
        match error {
            CommitError::Retry(why) if is_committing => self.note_failure(why, now),
            CommitError::Abort(why) if is_committing => {
                debug!("a commit failed: {}", Text(&why));
                self.failures += 1;
                self.note_failure(why, now);
                self.abort(Recovery::Resend);
            }
            CommitError::Retry(why) | CommitError::Abort(why) | CommitError::Fenced(why)
                if !self.settings.is_transactional() =>
            {
                warn!("committing again, with a new producer: {}", Text(&why));
                self.note_failure(why, now);
                self.go_on_in_doubt(&mut path.assignment);
            }
            CommitError::Retry(why) | CommitError::Abort(why) | CommitError::Fenced(why) => {
                warn!("going back to the last commit, with a new producer: {}", Text(&why));
                self.metrics.transactions("aborted").inc();
                self.note_failure(why, now);
                // It may have timed out, so the next is half of its size. A small one says little, though.
                let bytes = path.dispatcher.producer.bytes().clamp(8 << 10, FIRST_TRANSACTION_BYTES);
                self.most_bytes = self.most_bytes.min(bytes);
                self.resize(false);
                self.drop_everything(State::Initializing { again: true }, path);
            }
            CommitError::Refused(problem) => {
                self.drop_everything(State::Stopped, path);
                return Err(problem);
            }
            CommitError::TopicReplaced(topic) => {
                path.assignment.disown(&topic);
                self.abort_copies(Recovery::Rewind);
                let problem =
                    Problem::failed(format!("the topic `{topic}` was deleted and made again while it was being read"));
                return Err(problem
                    .help("start the router again with `start: earliest`; nothing of the new topic is committed"));
            }
        }
        Ok(())
    }

    /// Whichever way the last transaction ended, the next can repeat all that it held, which was no copy.
    fn go_on_in_doubt(&mut self, assignment: &mut Assignment) {
        self.metrics.transactions("aborted").inc();
        (self.state, self.began) = (State::Initializing { again: true }, None);
        for (id, resume_at) in self.offsets.drain(..) {
            if let Some(partition) = assignment.get_mut(id) {
                partition.in_doubt = partition.in_doubt.max(Some(resume_at.offset()));
            }
        }
        assignment.iter_mut().for_each(|partition| partition.verified_in = None);
    }

    /// A client can wait for good on a coordinator that has died. By the time-out the broker is about to abort the
    /// transaction, unless it has committed.
    fn give_up_waiting(&self, now: Instant) -> Option<CommitEvent> {
        let timeout = self.settings.transaction_timeout()?;
        let is_stuck = self.state == State::Committing && self.asked.is_some_and(|asked| now > asked + timeout);
        is_stuck.then(|| CommitEvent::Failed(CommitError::Fenced("a commit got no answer in time".to_owned())))
    }

    fn drop_everything(&mut self, state: State, path: &mut DataPath) {
        (self.state, self.began) = (state, None);
        path.clear();
    }

    fn start_abort(&mut self, recovery: Recovery, now: Instant, requests: &mut Vec<Request>) {
        self.must_abort = None;
        // A rebalance fails one or two commits, which need no pause.
        self.not_before = if self.failures > 2 { now + RETRY * (1 << self.failures.min(6)) } else { now };
        if self.began.take().is_some() {
            self.metrics.transactions("aborted").inc();
            self.ask(State::Aborting(recovery), CommitRequest::Abort, now, requests);
        } else {
            self.state = State::Aborted(recovery);
        }
    }

    fn recover(&mut self, recovery: Recovery, path: &mut DataPath, now: Instant, requests: &mut Vec<Request>) {
        (self.state, self.must_abort, self.due) = (State::Open, None, now);
        match recovery {
            Recovery::Resend if !self.settings.is_transactional() => {}
            Recovery::Resend => path.dispatcher.producer.restore_aborted(&mut path.assignment),
            Recovery::Probe => self.state = State::Probing,
            Recovery::Rewind => rewind(path, requests),
        }
    }

    fn ask(&mut self, state: State, request: CommitRequest, now: Instant, requests: &mut Vec<Request>) {
        (self.state, self.asked) = (state, Some(now));
        requests.push(Request::Commit(request));
    }

    fn resize(&mut self, was_quick: bool) {
        let bytes = if was_quick { self.most_bytes * 2 } else { self.most_bytes / 2 };
        self.most_bytes = bytes.clamp(1, MOST_TRANSACTION_BYTES);
    }

    /// Why it cannot make progress, if it cannot.
    pub fn trouble(&self, now: Instant) -> Option<String> {
        let is_unanswered = self.asked.is_some_and(|asked| now > asked + PATIENCE);
        let failing = self.failing.as_ref().filter(|(since, _)| now > *since + PATIENCE).map(|(_, why)| why);
        match (self.settings.commits_in_transactions(), self.state) {
            (true, State::Initializing { .. }) if is_unanswered => Some(
                "the transaction coordinator does not answer; a cluster of under 3 brokers needs a lower \
                 `transaction.state.log.replication.factor`"
                    .to_owned(),
            ),
            (true, _) if is_unanswered => Some("the transaction coordinator does not answer".to_owned()),
            (true, _) => failing.map(|why| format!("transactions do not commit: {why}")),
            (false, _) if is_unanswered && failing.is_none() => {
                Some("the group's coordinator does not answer".to_owned())
            }
            (false, _) => failing.map(|why| format!("cannot commit offsets: {why}")),
        }
    }
}

fn rewind(path: &mut DataPath, requests: &mut Vec<Request>) {
    path.clear();
    requests.push(Request::Group(GroupRequest::Rewind));
}

//! Turns routed records into writes, and the outcomes of writes into settled records.
//!
//! This is where the `on_error` policies act. An `Err` from here is the decision to stop.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

use super::destinations::{Blocked, Destination, Destinations};
use super::lineup::Lineup;
use super::passage::Failed;
use super::{Outputs, Routed};
use crate::config::Job;
use crate::flow::{
    Acknowledgement, Batch, Cause, Draft, Failure, Held, OmitValue, OnError, Outcome, Pending, Purpose, Receipt,
    Sender, Target, Topic, Write,
};
use crate::problem::Problem;
use crate::telemetry::{Metrics, Text, Throttle};

/// Routed records, of which the front has been dispatched.
pub struct Parcel {
    routed: Routed,
    drafts_done: usize,
    failures_done: usize,
    arrived: Instant,
}

impl Parcel {
    pub fn new(routed: Routed) -> Self {
        Self { routed, drafts_done: 0, failures_done: 0, arrived: Instant::now() }
    }
}

pub enum Dispatched {
    All,
    /// With the reason, if it is an outage.
    Waiting(Option<String>),
}

pub struct Dispatcher {
    pub(super) outputs: Outputs,
    job: Arc<Job>,
    destinations: Destinations,
    /// For the copies of the record in hand.
    resolved: Vec<Option<Destination>>,
    metrics: Arc<Metrics>,
    warnings: Throttle,
}

impl Dispatcher {
    pub fn new(job: &Arc<Job>, outputs: Outputs, metrics: &Arc<Metrics>) -> Self {
        Self {
            destinations: Destinations::new(job, outputs.directory.clone()),
            outputs,
            job: Arc::clone(job),
            resolved: Vec::new(),
            metrics: Arc::clone(metrics),
            warnings: Throttle::new(10, Duration::from_secs(10)),
        }
    }

    pub(super) fn dispatch(
        &mut self,
        parcel: &mut Parcel,
        held: &Rc<Held>,
        sender: &Sender,
        lineup: &mut Lineup,
    ) -> Result<Dispatched, Problem> {
        let (job, batch) = (Arc::clone(&self.job), &held.batch);
        let Parcel { routed: Routed { records, drafts, failures }, drafts_done, failures_done, arrived } = parcel;
        let (first, mut discarded) = (records.start, 0);
        let mut undeliverable = Vec::new();

        let result = loop {
            let Some(record) = records.clone().next() else { break Ok(Dispatched::All) };
            let drafts = &drafts[*drafts_done..];
            let drafts = &drafts[..drafts.iter().take_while(|draft| draft.record == record).count()];
            let failures = &failures[*failures_done..];
            let failures = &failures[..failures.iter().take_while(|failed| failed.record == record).count()];

            // Every copy is placed before any is sent, so that a stop or a wait falls between records.
            if let Err(why) = self.place(batch, drafts, *arrived, true, &mut undeliverable) {
                break Ok(Dispatched::Waiting(why));
            }
            let all_failures = || failures.iter().chain(undeliverable.iter().map(|(_, failed)| failed));
            if let Err(problem) = all_failures().try_for_each(|failed| self.review(batch, failed)) {
                held.share.ledger.borrow_mut().reach(batch.offset(record));
                break Err(problem);
            }
            let dead_letter = all_failures().find(|failed| failed.policy == OnError::DeadLetter);
            if dead_letter.is_none() && drafts.len() == undeliverable.len() {
                discarded += 1;
            } else {
                let pending = held.share.ledger.borrow_mut().admit(batch.offset(record));
                self.send_copies(&job, held, drafts, sender, &pending);
                self.finish(held, record, dead_letter.map(|failed| &failed.failure), pending);
            }
            for (draft, Failed { failure, .. }) in &undeliverable {
                let target = Target { topic: failure.destination.as_ref(), partition: None };
                let acknowledgement = acknowledgement(batch, draft, target, Receipt::default(), Some(&failure.error));
                lineup.owe(sender.version(), acknowledgement, None);
            }
            *drafts_done += drafts.len();
            *failures_done += failures.len();
            records.start += 1;
        };

        if records.start > first {
            held.share.ledger.borrow_mut().reach(batch.offset(records.start - 1).saturating_add(1));
        }
        self.metrics.records_read.inc_by((records.start - first).into());
        self.metrics.bytes_read.inc_by(batch.size(first..records.start) as u64);
        self.metrics.records_discarded.inc_by(discarded);
        result
    }

    /// The failures that dispatching these would add, unless one of them must wait.
    pub(super) fn undeliverable(
        &mut self,
        batch: &Batch,
        routed: &Routed,
        arrived: Instant,
    ) -> Result<Vec<Failed>, Option<String>> {
        let mut undeliverable = Vec::new();
        self.place(batch, &routed.drafts, arrived, false, &mut undeliverable)?;
        Ok(undeliverable.into_iter().map(|(_, failed)| failed).collect())
    }

    /// Fills `resolved` and `undeliverable`, unless the record must wait.
    fn place(
        &mut self,
        batch: &Batch,
        drafts: &[Draft],
        arrived: Instant,
        will_be_sent: bool,
        undeliverable: &mut Vec<(Draft, Failed)>,
    ) -> Result<(), Option<String>> {
        self.resolved.clear();
        undeliverable.clear();
        for draft in drafts {
            let sink = &mut *self.outputs.copies;
            self.resolved.push(
                match self.destinations.resolve(batch.origin(), &draft.view(batch), arrived, will_be_sent, sink) {
                    Ok(destination) => Some(destination),
                    Err(Blocked::Waiting(why)) => return Err(why),
                    Err(Blocked::Failed(failure)) => {
                        undeliverable
                            .push((draft.clone(), Failed { record: draft.record, failure, policy: self.job.on_error }));
                        None
                    }
                },
            );
        }
        Ok(())
    }

    fn send_copies(&mut self, job: &Job, held: &Rc<Held>, drafts: &[Draft], sender: &Sender, pending: &Pending) {
        let routing = &job.routing;
        for (draft, destination) in drafts.iter().zip(&self.resolved) {
            let Some(Destination { falls_back, partition }) = *destination else { continue };
            let topic = draft.topic().filter(|_| !falls_back).or(routing.topic.as_ref());
            let draft = routing.headers.applied_to(draft, &held.batch);
            let pending = held.share.ledger.borrow_mut().split(pending);
            self.outputs
                .copies
                .send(Target { topic, partition }, Write::new(held, draft, Purpose::Copy(sender.clone()), pending));
        }
    }

    /// Settles `pending`, or passes it on to the record's one dead letter.
    fn finish(&mut self, held: &Rc<Held>, record: u32, dead_letter: Option<&Failure>, pending: Pending) {
        match (dead_letter, &self.job.dead_letter) {
            (Some(failure), Some(settings)) if held.claim_dead_letter(record) => {
                self.outputs.send_dead_letter(settings, held, record, failure, pending);
            }
            _ => held.share.ledger.borrow_mut().settle(pending),
        }
    }

    /// Counts and logs a failure, and says if it stops the router.
    fn review(&mut self, batch: &Batch, Failed { record, failure, policy }: &Failed) -> Result<(), Problem> {
        self.metrics.count_failure(failure.module.as_ref().map_or("", |(module, _)| module), failure.cause);
        let stop = |help| Err(Problem::failed(format!("stopped at {}: {failure}", batch.describe(*record))).help(help));
        let fate = match policy {
            OnError::Stop => {
                return stop("mend the cause and run again, or give `--dead-letter TOPIC` or `--on-error discard`");
            }
            OnError::DeadLetter if self.job.dead_letter.is_none() => {
                return stop("the module asks for a dead letter; give `--dead-letter TOPIC` or `dead_letter.topic`");
            }
            OnError::DeadLetter => "dead letter",
            OnError::Discard => "discarding",
            OnError::Keep => "keeping",
        };
        if let Some(unlogged) = self.warnings.admit(Instant::now()) {
            let more =
                if unlogged > 0 { format!(" ({unlogged} earlier failures were not logged)") } else { String::new() };
            warn!("{fate}: {}: {}{more}", batch.describe(*record), Text(&failure.to_string()));
        }
        Ok(())
    }

    pub(super) fn conclude(&mut self, outcome: Outcome, lineup: &mut Lineup) -> Result<(), Problem> {
        match outcome {
            Outcome::Written { topic, partition, writes } => {
                self.written(Target { topic: topic.as_ref(), partition }, writes, lineup)
            }
            Outcome::Rejected { topic, partition, write, error, too_large } => {
                let (held, sequence) = (Rc::clone(&write.held), write.pending.sequence());
                let offset = held.batch.offset(write.draft.record);
                if held.share.ledger.borrow().has_given_up(offset) {
                    return Ok(());
                }
                return self.rejected(&topic, partition, write, &error, too_large, lineup).inspect_err(|_| {
                    // The rejected copy never settles, so these would all be read again.
                    held.share.ledger.borrow_mut().stop_at(offset);
                    self.outputs.abandon(&|write| {
                        Rc::ptr_eq(&write.held.share, &held.share) && write.pending.sequence() >= sequence
                    });
                });
            }
            Outcome::Closed => {}
        }
        Ok(())
    }

    fn written(&mut self, target: Target<'_>, writes: Vec<(Write, Receipt)>, lineup: &mut Lineup) {
        let is_observed = lineup.anyone_wants_acknowledgements();
        let (mut copies, mut bytes) = (0, 0);
        for (write, receipt) in writes {
            let Purpose::Copy(sender) = &write.purpose else {
                self.metrics.dead_letters.inc();
                write.settle();
                continue;
            };
            copies += 1;
            bytes += write.size() as u64;
            if is_observed {
                let acknowledgement = acknowledgement(&write.held.batch, &write.draft, target, receipt, None);
                lineup.owe(sender.version(), acknowledgement, Some(write));
            } else {
                write.settle();
            }
        }
        self.metrics.records_written.inc_by(copies);
        self.metrics.bytes_written.inc_by(bytes);
    }

    fn rejected(
        &mut self,
        topic: &Topic,
        partition: i32,
        write: Write,
        error: &str,
        too_large: bool,
        lineup: &mut Lineup,
    ) -> Result<(), Problem> {
        let Purpose::Copy(sender) = &write.purpose else {
            return self.dead_letter_rejected(topic, partition, write, error, too_large);
        };
        let target = Target { topic: Some(topic), partition: Some(partition) };
        let acknowledgement = acknowledgement(&write.held.batch, &write.draft, target, Receipt::default(), Some(error));
        lineup.owe(sender.version(), acknowledgement, None);

        let failure = Failure::new(Cause::Rejected, &format!("`{topic}`: {error}"), Some(topic));
        let failed = Failed { record: write.draft.record, failure, policy: self.job.on_error };
        self.review(&write.held.batch, &failed)?;
        self.metrics.records_discarded.inc_by((failed.policy == OnError::Discard).into());
        self.finish(
            &write.held,
            failed.record,
            (failed.policy == OnError::DeadLetter).then_some(&failed.failure),
            write.pending,
        );
        Ok(())
    }

    fn dead_letter_rejected(
        &mut self,
        topic: &Topic,
        partition: i32,
        write: Write,
        error: &str,
        too_large: bool,
    ) -> Result<(), Problem> {
        let may_omit = self.job.dead_letter.as_ref().is_some_and(|settings| settings.omit_value == OmitValue::Oversize);
        let resent =
            if too_large && may_omit { self.outputs.resend_without_value(topic, partition, write) } else { Err(write) };
        resent.map_err(|write| {
            let record = write.held.batch.describe(write.draft.record);
            Problem::failed(format!("stopped at {record}: its dead letter cannot be written to `{topic}`: {error}"))
                .help(if too_large {
                    "raise that topic's `max.message.bytes`, or set `dead_letter.omit_value: oversize`"
                } else {
                    "use a dead-letter topic that is not compacted"
                })
        })
    }
}

fn acknowledgement(
    batch: &Batch,
    draft: &Draft,
    target: Target<'_>,
    receipt: Receipt,
    error: Option<&str>,
) -> Acknowledgement {
    let (source, view) = (batch.position(draft.record), draft.view(batch));
    Acknowledgement {
        topic: target.topic.unwrap_or(&source.topic).clone(),
        source,
        partition: target.partition,
        offset: receipt.offset,
        timestamp: receipt.timestamp.or(view.timestamp()),
        key_size: view.key().map(|key| key.len() as u32),
        value_size: view.value().map(|value| value.len() as u32),
        error: error.map(str::to_owned),
    }
}

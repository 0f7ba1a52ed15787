//! Settles the copies that were written, and deals with the one that a broker has refused.

use std::borrow::Cow;

use crate::data_path::DataPath;
use crate::dispatcher::Dispatcher;
use crate::held_letters::Letter;
use crate::modules::Failed;
use crate::write::{Purpose, Write};
use crate::{Acknowledgement, Batch, Cause, Destination, Draft, Failure, Now, OnError, Problem, Receipt, Topic};

impl DataPath {
    /// These are written for good: acknowledged, and in a transaction committed too.
    pub fn written(&mut self, destination: &Destination, written: Vec<(Write, Receipt)>) {
        let copies = written.iter().map(|(write, _)| write).filter(|write| !write.run.is_dead_letter());
        count_written(&mut self.dispatcher, destination, copies);
        for (write, receipt) in written {
            let run = write.run.clone();
            let Purpose::Copy(version) = run.purpose() else {
                self.dispatcher.metrics.dead_letters.inc_by(write.len() as u64);
                self.assignment.settle(write);
                continue;
            };
            if !self.chains.wants_acknowledgements(version) {
                self.assignment.settle(write);
                continue;
            }
            let acknowledgements = run.drafts().iter().zip(0..).map(|(draft, index)| {
                let sent = sent_to(destination, &self.dispatcher, run.batch(), draft);
                Acknowledgement {
                    partition: receipt.partition.or(sent.partition),
                    offset: receipt.offset.map(|offset| offset + index),
                    timestamp: receipt.log_append_time.or(sent.timestamp).or(receipt.default_timestamp),
                    ..sent
                }
            });
            self.chains.owe(version, acknowledgements, Some(write));
        }
    }

    /// `write` is one copy, which is to blame. An `Err` is the decision to stop.
    pub fn rejected(
        &mut self,
        destination: &Destination,
        write: Write,
        why: &str,
        too_large: bool,
        now: Now,
    ) -> Result<(), Problem> {
        let Some(write) = self.assignment.keep_wanted(write) else { return Ok(()) };
        let (dispatcher, run) = (&mut self.dispatcher, write.run.clone());
        let Purpose::Copy(version) = run.purpose() else {
            match dispatcher.error_policy.replace_dead_letter(&run, why, too_large) {
                Ok(run) => {
                    dispatcher.producer.push_front(destination.clone(), Write::new(run, write.pending, now.instant))
                }
                Err(problem) => return self.stop_at(destination, write, problem),
            }
            return Ok(());
        };
        let sent = sent_to(destination, dispatcher, run.batch(), &run.drafts()[0]);
        let failure = Failure::new(Cause::Rejected, &format!("`{}`: {why}", sent.topic), Some(&sent.topic));
        if self.chains.wants_acknowledgements(version) {
            self.chains.owe(version, [Acknowledgement { error: Some(why.to_owned()), ..sent }], None);
        }

        let failed = Failed { record: write.first_record(), failure, policy: dispatcher.settings.on_error };
        if let Err(problem) = dispatcher.error_policy.review(run.batch(), &failed, now.instant) {
            return self.stop_at(destination, write, problem);
        }
        dispatcher.metrics.records_discarded.inc_by((failed.policy == OnError::Discard).into());
        if failed.policy == OnError::DeadLetter
            && let Some((destination, dead_letter)) =
                dispatcher.error_policy.dead_letter(run.source(), &failed, &dispatcher.producer.metadata, now)
        {
            // The dead letter takes over the copy's hold on the partition.
            let write = Write::new(dead_letter, write.pending, now.instant);
            let written = dispatcher.fingerprints(run.siblings(), run.batch());
            dispatcher.queue_letter(Letter { destination, write, written }, now.instant);
        } else {
            let copy = || dispatcher.settings.routing.fingerprint(&run.drafts()[0], run.batch());
            dispatcher.held_letters.note_failed(run.source(), failed.record, copy);
            self.assignment.settle(write);
        }
        Ok(())
    }

    /// The first record of `rejected` will be read again, and so must all that follow it.
    pub fn stop_at(&mut self, destination: &Destination, rejected: Write, problem: Problem) -> Result<(), Problem> {
        if let Some(partition) = self.assignment.get_mut(rejected.partition()) {
            partition.given_up_from = Some(rejected.run.source().sequence(rejected.first_record()));
        }
        self.dispatcher.producer.push_front(destination.clone(), rejected);
        self.dispatcher.producer.drop_unwanted(&mut self.assignment);
        Err(problem)
    }
}

/// The counters are shared among workers, so it adds to each once for a batch.
fn count_written<'a>(dispatcher: &mut Dispatcher, destination: &Destination, writes: impl Iterator<Item = &'a Write>) {
    let (mut records, mut bytes) = (0, 0);
    for write in writes {
        records += write.len() as u64;
        bytes += write.bytes as u64;
        if matches!(destination, Destination::Stream) {
            count_by_label(dispatcher, write);
        }
    }
    dispatcher.metrics.records_written.inc_by(records);
    dispatcher.metrics.bytes_written.inc_by(bytes);
    let Some((cluster, topic)) = destination.topic().filter(|_| records > 0) else { return };
    dispatcher.written.add(topic, records);
    if let Some(output) = cluster.output_index().and_then(|index| dispatcher.outputs.get(index)) {
        output.records.inc_by(records);
        output.bytes.inc_by(bytes);
    }
}

fn count_by_label(dispatcher: &mut Dispatcher, write: &Write) {
    for drafts in write.run.drafts().chunk_by(|a, b| a.topic() == b.topic()) {
        let topic = dispatcher.settings.routing.headed_for(write.run.batch().origin(), drafts[0].topic());
        dispatcher.written.add(&topic, drafts.len() as u64);
    }
}

fn sent_to(destination: &Destination, dispatcher: &Dispatcher, batch: &Batch, draft: &Draft) -> Acknowledgement {
    let (topic, partition) = match destination {
        Destination::Partition { topic, partition, .. } => (Cow::Borrowed(topic), Some(*partition)),
        Destination::Stream => dispatcher.settings.routing.label(batch.origin(), &draft.view(batch)),
    };
    acknowledgement(batch, draft, &topic, partition)
}

/// With nothing that only a broker could say.
pub fn acknowledgement(batch: &Batch, draft: &Draft, topic: &Topic, partition: Option<i32>) -> Acknowledgement {
    let view = draft.view(batch);
    Acknowledgement {
        source: batch.position(draft.record),
        topic: topic.clone(),
        partition,
        offset: None,
        timestamp: view.timestamp(),
        key_size: view.key().map(|key| key.len() as u32),
        value_size: view.value().map(|value| value.len() as u32),
        error: None,
    }
}

//! Turns routed records into writes: places each copy, enters it in the ledger, and queues it in a run.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use crate::budget::Charge;
use crate::destinations::{Asking, Destinations, Place, Unplaced, Waiting, wait_for};
use crate::error_policy::ErrorPolicy;
use crate::held_letters::{HeldLetters, Letter};
use crate::ledger::Ledger;
use crate::modules::{Chains, Failed, Routed, VersionHandle};
use crate::outcomes::acknowledgement;
use crate::placed::Placed;
use crate::producer::Producer;
use crate::write::{Purpose, Run, SourceBatch, Write};
use crate::{
    Acknowledgement, Batch, Cluster, Destination, Draft, Metrics, Now, OnError, Origin, OutputMetrics, Partitioner,
    Problem, Settings, Topic, TopicCounters, TopicMetadata, WrittenCopies,
};

/// Records that have met every hook, of which the front may have been dispatched.
pub struct RoutedRecords {
    source: Rc<SourceBatch>,
    version: VersionHandle,
    routed: Routed,
    drafts_done: usize,
    failures_done: usize,
    arrived: Instant,
    /// Only if they must wait, because counting costs a look at every copy.
    charge: Option<Charge>,
}

impl RoutedRecords {
    pub fn new(source: &Rc<SourceBatch>, version: &VersionHandle, routed: Routed, arrived: Instant) -> Self {
        let (source, version) = (Rc::clone(source), version.clone());
        Self { source, version, routed, drafts_done: 0, failures_done: 0, arrived, charge: None }
    }

    pub fn has_waited(&self) -> bool {
        self.charge.is_some()
    }

    fn charge(&mut self) {
        if self.charge.is_none() {
            let Routed { drafts, failures, .. } = &self.routed;
            let errors: usize = failures.iter().map(|failed| size_of::<Failed>() + failed.failure.error.len()).sum();
            let bytes = size_of_val(&drafts[..]) + Draft::changes_memory(drafts) + errors;
            self.charge = Some(self.source.account.charge(bytes));
        }
    }
}

pub struct Dispatcher {
    pub settings: Arc<Settings>,
    pub producer: Producer,
    pub error_policy: ErrorPolicy,
    pub metrics: Arc<Metrics>,
    pub held_letters: HeldLetters,
    read: TopicCounters,
    pub written: TopicCounters,
    /// By `Cluster::output_index`.
    pub outputs: Vec<OutputMetrics>,
    /// How many destinations the last copies that it placed had.
    pub fan_out: usize,
    destinations: Destinations,
    /// For each copy of the record in hand: its place, or `None` if it is among `undeliverable`.
    places: Vec<Option<Place>>,
    undeliverable: Vec<(Draft, Failed)>,
    /// It is empty between calls.
    placed: Placed,
}

impl Dispatcher {
    pub fn new(settings: &Arc<Settings>, metrics: &Arc<Metrics>) -> Self {
        Self {
            settings: Arc::clone(settings),
            producer: Producer::new(settings),
            error_policy: ErrorPolicy::new(settings, metrics),
            metrics: Arc::clone(metrics),
            held_letters: HeldLetters::default(),
            read: metrics.read_by_topic.for_worker(settings.topic_limit),
            written: metrics.written_by_topic.for_worker(settings.topic_limit),
            outputs: (settings.routing.outputs().filter(|_| settings.output.is_some()))
                .map(|(_, output)| metrics.output(output.name.as_deref()))
                .collect(),
            fan_out: 0,
            destinations: Destinations::new(settings),
            places: Vec::new(),
            undeliverable: Vec::new(),
            placed: Placed::default(),
        }
    }

    /// Goes as far as the first record that must wait. An `Err` is the decision to stop.
    pub fn dispatch(
        &mut self,
        records: &mut RoutedRecords,
        ledger: &mut Ledger,
        chains: &mut Chains,
        now: Now,
    ) -> Result<Option<Waiting>, Problem> {
        let (first, mut placed) = (records.routed.records.start, std::mem::take(&mut self.placed));
        self.queue_if_in_place(records, ledger, chains, now.instant);
        let result = self.place_records(records, &mut placed, ledger, chains, now);
        self.fan_out = placed.destination_count();
        self.queue(&mut placed, &records.source, &records.version, ledger, now.instant);
        self.placed = placed;

        let (source, next) = (&records.source, records.routed.records.start);
        if next < records.routed.records.end {
            ledger.reach(source.batch.offset(next));
        } else if next > first {
            ledger.reach(source.batch.offset(next - 1).saturating_add(1));
        }
        self.count_read(&source.batch, next - first, source.batch.size(first..next));

        if matches!(result, Ok(Some(_))) && (self.destinations.take_has_asked() || records.charge.is_none()) {
            self.prepare(records, now.instant);
        }
        result
    }

    fn count_read(&mut self, batch: &Batch, records: u32, bytes: usize) {
        self.metrics.records_read.inc_by(records.into());
        self.read.add(&batch.origin().topic, records.into());
        self.metrics.bytes_read.inc_by(bytes as u64);
    }

    pub fn place_unchanged(&mut self, origin: &Origin, now: Instant) -> Option<(Destination, TopicMetadata)> {
        self.destinations.place_unchanged(origin, &self.producer.metadata, now)
    }

    pub fn find_default_topic(&mut self, origin: &Origin, now: Instant) -> Result<(), Waiting> {
        self.destinations.find_default(origin, &mut self.producer, now)
    }

    /// Queues a sealed batch.
    pub fn forward(
        &mut self,
        source: &Rc<SourceBatch>,
        version: VersionHandle,
        destination: Destination,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        let run = Run::new(source, Vec::new(), Purpose::Copy(version));
        self.count_read(&source.batch, source.batch.len(), source.batch.sealed_size);
        self.producer.push(destination, Write::admit(run, ledger, now));
        ledger.reach(source.batch.offset(source.batch.len() - 1) + 1);
    }

    /// Takes all the records at once if nothing has failed and every copy stays in place, as those of a filter do.
    fn queue_if_in_place(
        &mut self,
        records: &mut RoutedRecords,
        ledger: &mut Ledger,
        chains: &mut Chains,
        now: Instant,
    ) {
        let RoutedRecords { source, version, routed, drafts_done: 0, .. } = records else { return };
        if !routed.failures.is_empty() || !routed.drafts.iter().all(Draft::stays_in_place) {
            return;
        }
        let Some((destination, metadata)) = self.place_unchanged(source.batch.origin(), now) else { return };
        if metadata.is_compacted && routed.drafts.iter().any(|draft| draft.view(&source.batch).key().is_none()) {
            return;
        }
        let drafts = std::mem::take(&mut routed.drafts);
        let kept = drafts.chunk_by(|a, b| a.record == b.record).count();
        self.metrics.records_discarded.inc_by((routed.records.len() - kept) as u64);
        routed.records.start = routed.records.end;
        if drafts.is_empty() {
            return;
        }
        let mut run = Run::new(source, drafts, Purpose::Copy(version.clone()));
        // The inflated records are then free at once. A transaction that had to inflate them again might rewind.
        let needs_records = self.settings.is_transactional() || chains.wants_acknowledgements(version);
        if run.stored().is_some_and(|stored| !needs_records && self.producer.takes_sealed(&destination, stored))
            && let Some(sealed) = source.batch.resealed()
        {
            let source = SourceBatch::new(sealed, source.partition, source.sequence(0), &source.account);
            run = Run::new(&source, Vec::new(), Purpose::Copy(version.clone()));
        }
        self.producer.push(destination, Write::admit(run, ledger, now));
    }

    fn queue(
        &mut self,
        placed: &mut Placed,
        source: &Rc<SourceBatch>,
        version: &VersionHandle,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        let Some(first) = placed.first_record() else { return };
        // One entry for all, since a hundred destinations would make a hundred.
        let mut pending = ledger.admit(source.batch.offset(first), placed.len());
        for (destination, run) in placed.take_runs(source, Purpose::Copy(version.clone()), &self.settings.routing) {
            let pending = pending.split_off(run.drafts().len());
            self.producer.push(destination, Write::new(run, pending, now));
        }
    }

    /// For records that must wait: counts their memory, and asks about the topics that they will need.
    pub fn prepare(&mut self, records: &mut RoutedRecords, now: Instant) {
        records.charge();
        self.destinations.look_ahead(&records.routed.drafts[records.drafts_done..], &mut self.producer.metadata, now);
    }

    fn place_records(
        &mut self,
        records: &mut RoutedRecords,
        placed: &mut Placed,
        ledger: &mut Ledger,
        chains: &mut Chains,
        now: Now,
    ) -> Result<Option<Waiting>, Problem> {
        let RoutedRecords { source, version, routed, drafts_done, failures_done, arrived, .. } = records;
        let (batch, origin, settings) = (&source.batch, source.batch.origin(), Arc::clone(&self.settings));
        let default_topic = settings.routing.topic_for(&origin.topic);
        let asking = Asking { arrived: *arrived, now: now.instant, origin, default_topic: default_topic.as_deref() };
        let mut discarded = 0;
        let result = loop {
            let Some(record) = routed.records.clone().next() else { break Ok(None) };
            let drafts = &routed.drafts[*drafts_done..];
            let drafts = &drafts[..drafts.iter().take_while(|draft| draft.record == record).count()];
            let failures = &routed.failures[*failures_done..];
            let failures = &failures[..failures.iter().take_while(|failed| failed.record == record).count()];

            // Every copy is placed before any is queued, so that a stop or a wait falls between records.
            if let Err(waiting) = self.place_copies(batch, drafts, asking, Some(placed)) {
                break Ok(Some(waiting));
            }
            let mut dead_letter = None;
            if !failures.is_empty() || !self.undeliverable.is_empty() {
                let all = || failures.iter().chain(self.undeliverable.iter().map(|(_, failed)| failed));
                dead_letter = all().find(|failed| failed.policy == OnError::DeadLetter).cloned();
                if dead_letter.is_some()
                    && let Some(waiting) = wait_for_dead_letters(&self.settings, &mut self.producer, now.instant)
                {
                    break Ok(Some(waiting));
                }
                if let Err(problem) = all().try_for_each(|failed| self.error_policy.review(batch, failed, now.instant))
                {
                    break Err(problem);
                }
                if !self.undeliverable.is_empty() && chains.wants_acknowledgements(version) {
                    chains.owe(version, self.undeliverable.iter().map(|failed| undelivered(batch, failed)), None);
                }
            }
            discarded += u64::from(dead_letter.is_none() && drafts.len() == self.undeliverable.len());
            self.gather(batch, drafts, asking.default_topic, placed);
            if let Some(failed) = dead_letter
                && let Some((destination, run)) =
                    self.error_policy.dead_letter(source, &failed, &self.producer.metadata, now)
            {
                // Where copies share its destination, it keeps its place among them.
                if placed.includes(&destination) {
                    self.queue(placed, source, version, ledger, now.instant);
                }
                let others = drafts.iter().zip(&self.places).filter(|(_, place)| place.is_some());
                let written = self.fingerprints(others.map(|(draft, _)| draft), batch);
                let write = Write::admit(run, ledger, now.instant);
                self.queue_letter(Letter { destination, write, written }, now.instant);
            }
            *drafts_done += drafts.len();
            *failures_done += failures.len();
            routed.records.start += 1;
        };
        self.metrics.records_discarded.inc_by(discarded);
        result
    }

    pub fn fingerprints<'a>(&self, drafts: impl Iterator<Item = &'a Draft>, batch: &Batch) -> WrittenCopies {
        WrittenCopies(drafts.map(|draft| self.settings.routing.fingerprint(draft, batch)).collect())
    }

    pub fn queue_letter(&mut self, letter: Letter, now: Instant) {
        // A stream refuses no copy.
        let ready = if self.settings.output.is_some() { self.held_letters.hold(letter) } else { Some(letter) };
        if let Some(letter) = ready {
            letter.queue(&mut self.producer, now);
        }
    }

    /// The failures that dispatching these would add.
    pub fn undeliverable(
        &mut self,
        batch: &Batch,
        routed: &Routed,
        arrived: Instant,
        now: Instant,
    ) -> Result<Vec<Failed>, Waiting> {
        let (origin, settings) = (batch.origin(), Arc::clone(&self.settings));
        let default_topic = settings.routing.topic_for(&origin.topic);
        let asking = Asking { arrived, now, origin, default_topic: default_topic.as_deref() };
        if let Err(waiting) = self.place_copies(batch, &routed.drafts, asking, None) {
            if self.destinations.take_has_asked() {
                self.destinations.look_ahead(&routed.drafts, &mut self.producer.metadata, now);
            }
            return Err(waiting);
        }
        Ok(self.undeliverable.drain(..).map(|(_, failed)| failed).collect())
    }

    /// Fills `places` and `undeliverable`. Without `placed`, the copies will not be sent.
    fn place_copies(
        &mut self,
        batch: &Batch,
        drafts: &[Draft],
        asking: Asking<'_>,
        placed: Option<&Placed>,
    ) -> Result<(), Waiting> {
        self.places.clear();
        self.undeliverable.clear();
        let unqueued = placed.map(|placed| |topic: &Topic, partition| placed.bytes(topic, partition));
        for draft in drafts {
            match self.destinations.place(&draft.view(batch), asking, &mut self.producer, unqueued) {
                Ok(place) => self.places.push(Some(place)),
                Err(Unplaced::Waiting(waiting)) => return Err(waiting),
                Err(Unplaced::Failed(failure)) => {
                    let failed = Failed { record: draft.record, failure, policy: self.settings.on_error };
                    self.undeliverable.push((draft.clone(), failed));
                    self.places.push(None);
                }
            }
        }
        Ok(())
    }

    fn gather(&self, batch: &Batch, drafts: &[Draft], default_topic: Option<&Topic>, placed: &mut Placed) {
        let routing = &self.settings.routing;
        for (draft, place) in drafts.iter().zip(&self.places) {
            match *place {
                None => {}
                Some(Place::Stream) => placed.push_for_stream(routing.filter_headers(draft, batch)),
                Some(Place::Partition { partition, falls_back }) => {
                    let output = routing.of(draft.topic());
                    let fallback = if falls_back { output.topic_for(&batch.origin().topic) } else { None };
                    let topic = fallback.as_deref().or(draft.topic()).or(default_topic);
                    let topic = topic.expect("a copy that has a partition has a topic");
                    let bytes = if output.partitioner == Partitioner::LeastBackup { draft.wire_size(batch) } else { 0 };
                    placed.push(topic, partition, output.headers.applied_to(draft, batch), bytes);
                }
            }
        }
    }
}

/// A transaction cannot commit while it has dead letters for a missing topic, so they stay out of it.
fn wait_for_dead_letters(settings: &Settings, producer: &mut Producer, now: Instant) -> Option<Waiting> {
    let topic = &settings.dead_letter.as_ref().filter(|_| settings.is_transactional())?.topic;
    producer.metadata.absence(Cluster::Output, topic)?;
    Some(wait_for(Cluster::Output, topic, &mut producer.metadata, now))
}

fn undelivered(batch: &Batch, (draft, Failed { failure, .. }): &(Draft, Failed)) -> Acknowledgement {
    let topic = failure.destination.as_ref().unwrap_or(&batch.origin().topic);
    Acknowledgement { error: Some(failure.error.clone()), ..acknowledgement(batch, draft, topic, None) }
}

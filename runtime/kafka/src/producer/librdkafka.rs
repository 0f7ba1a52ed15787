//! Hands batches to librdkafka, and says what became of each.
//!
//! The core's batch must reach the broker as one: if librdkafka sent half of it early and that half were refused,
//! the other half would land ahead of it. So a partition is paused while its batch is handed over.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use rdkafka::{ClientConfig, TopicPartitionList};
use router_config::Time;
use router_core::{
    Destination, Event, Problem, ProduceError, Receipt, Rejection, Run, Topic, WriteEvent, WriteRequest,
};

use super::ProducerSettings;
use crate::call_thread::CallThread;
use crate::client::{self, Inbox, Producer};
use crate::native::{self, Queue, Report, TopicHandle};
use crate::properties;

struct Batch {
    topic: Topic,
    partition: i32,
    runs: Vec<Run>,
}

/// A batch that librdkafka has, and what it has said of it so far.
struct InFlight {
    topic: Topic,
    partition: i32,
    default_timestamp: Option<i64>,
    unreported: usize,
    receipts: Vec<Receipt>,
    error: Option<Code>,
}

pub struct LibrdkafkaProducer {
    settings: ProducerSettings,
    /// Kept for a successor, which must have the same transactional id.
    config: ClientConfig,
    /// Requested in this step, and not handed over yet.
    requested: Vec<Batch>,
    /// By the tag that their delivery reports carry.
    in_flight: HashMap<usize, InFlight>,
    tags_issued: usize,
    /// Those that have all their reports.
    answered: Vec<InFlight>,
    handles: HashMap<Topic, TopicHandle>,
    /// Topics of which the client's own metadata may be out of date.
    stale: BTreeSet<Topic>,
    last_error: Option<String>,
    refreshes: CallThread<()>,
    reports: Queue,
    pub(crate) client: Arc<Producer>,
    waker: Waker,
}

impl LibrdkafkaProducer {
    pub fn new(settings: ProducerSettings, waker: &Waker) -> Result<Self> {
        let config = match &settings.transactional {
            Some((input, worker)) => {
                properties::for_transactions(input, (&settings.connection, settings.compression), *worker)
            }
            None => properties::for_producer(&settings.connection, settings.compression),
        };
        Self::with_config(settings, config, waker)
    }

    fn with_config(settings: ProducerSettings, config: ClientConfig, waker: &Waker) -> Result<Self> {
        let client = client::create(&settings.connection, &config, Inbox::warning())?;
        Ok(Self {
            settings,
            config,
            requested: Vec::new(),
            in_flight: HashMap::new(),
            tags_issued: 0,
            answered: Vec::new(),
            handles: HashMap::new(),
            stale: BTreeSet::new(),
            last_error: None,
            refreshes: CallThread::start("refresh", waker)?,
            reports: Queue::producer_events(&client).context("the producer has no queue")?.waking(waker),
            client,
            waker: waker.clone(),
        })
    }

    /// Starts afresh with a new client. Nothing more is heard of the old one's batches.
    pub(crate) fn replace(&mut self) -> Result<()> {
        let new = Self::with_config(self.settings.clone(), self.config.clone(), &self.waker)?;
        let Self { handles, reports, client, refreshes, .. } = std::mem::replace(self, new);
        drop((handles, reports));
        // Destroying a client waits for its connections.
        refreshes.close(std::time::Instant::now(), move || drop(client));
        Ok(())
    }

    /// A batch leaves at the next `flush`.
    pub fn request(&mut self, request: WriteRequest) {
        match request {
            WriteRequest::Produce { destination: Destination::Partition { topic, partition, .. }, runs } => {
                self.requested.push(Batch { topic, partition, runs });
            }
            WriteRequest::Produce { destination: Destination::Stream, .. } => unreachable!("Kafka is not a stream"),
            WriteRequest::Forget(_, topic) => _ = self.handles.remove(&topic),
        }
    }

    /// Hands over all that was requested. An error means that nothing more can be written.
    pub fn flush(&mut self) -> Result<()> {
        let mut large = Vec::new();
        for batch in std::mem::take(&mut self.requested) {
            if !self.handles.contains_key(&batch.topic) {
                let handle = TopicHandle::new(&self.client, &batch.topic);
                let handle = handle.with_context(|| format!("librdkafka refuses the topic `{}`", batch.topic))?;
                self.handles.insert(batch.topic.clone(), handle);
            }
            match &batch.runs[..] {
                [run] if run.drafts().len() == 1 => self.hand_over(&batch, 1),
                _ => large.push(batch),
            }
        }
        if large.is_empty() {
            return Ok(());
        }
        let mut partitions = TopicPartitionList::with_capacity(large.len());
        for batch in &large {
            partitions.add_partition(batch.topic.as_str(), batch.partition);
        }
        native::pause(&self.client, &mut partitions);
        for (batch, paused) in large.iter().zip(partitions.elements()) {
            // A partition that librdkafka does not know yet cannot be paused.
            self.hand_over(batch, if paused.error().is_ok() { usize::MAX } else { 1 });
        }
        native::resume(&self.client, &mut partitions);
        for batch in &large {
            self.handles[&batch.topic].discard_pause_markers(batch.partition);
        }
        Ok(())
    }

    fn hand_over(&mut self, Batch { topic, partition, runs }: &Batch, most: usize) {
        self.tags_issued += 1;
        let (handle, tag) = (&self.handles[topic], self.tags_issued);
        let default_timestamp = self.settings.stamps_undated.then(|| Time::now().0);
        let (mut accepted, mut refusal) = (0, None);
        'runs: for run in runs {
            for draft in run.drafts() {
                let view = draft.view(run.batch());
                // Left out, librdkafka would use the current time.
                let timestamp = view.timestamp().or(default_timestamp).unwrap_or(-1);
                refusal = handle.produce(*partition, &view, timestamp, tag).err();
                accepted += usize::from(refusal.is_none());
                if refusal.is_some() || accepted == most {
                    break 'runs;
                }
            }
        }
        let (topic, partition, receipts) = (topic.clone(), *partition, Vec::new());
        let batch = InFlight { topic, partition, default_timestamp, unreported: accepted, receipts, error: None };
        if accepted == 0 {
            self.answered.push(InFlight { error: refusal, ..batch });
        } else {
            // A copy that was refused after others will be the first of the next batch.
            self.in_flight.insert(tag, batch);
        }
    }

    /// What is in `events` when this fails is good. An error means that nothing more can be written.
    pub fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let (mut reports, has_news) = (Vec::new(), self.reports.len() > 0);
        if has_news {
            self.reports.serve(self.client.context(), &mut reports);
        }
        let heard = reports.into_iter().try_for_each(|report| self.hear(report));
        for batch in std::mem::take(&mut self.answered) {
            self.answer(batch, events)?;
        }
        heard?;
        self.refresh_stale();

        if has_news || self.last_error.is_some() {
            let last_error = self.client.context().last_error().map(|(_, why)| why);
            if last_error != self.last_error {
                self.last_error.clone_from(&last_error);
                events.push(Event::Write(WriteEvent::Trouble(self.settings.cluster, last_error)));
            }
        }
        // A transactional producer is replaced instead, when its next abort or commit fails.
        if has_news
            && self.settings.transactional.is_none()
            && let Some((_, reason)) = self.client.client().fatal_error()
        {
            bail!(
                Problem::failed(format!("the producer cannot go on: {reason}"))
                    .help("start the router again; it resumes at the first record that was not acknowledged")
            );
        }
        Ok(())
    }

    fn hear(&mut self, Report { tag, count, result }: Report) -> Result<()> {
        let Some(batch) = self.in_flight.get_mut(&tag) else { return Ok(()) };
        match (result, batch.error) {
            (Ok(receipt), None) => {
                batch.receipts.push(Receipt { default_timestamp: batch.default_timestamp, ..receipt })
            }
            (Ok(_), Some(_)) => {
                bail!("`{}` partition {} took records that follow one that it refused", batch.topic, batch.partition)
            }
            (Err(code), first) => batch.error = first.or(Some(code)),
        }
        batch.unreported = batch.unreported.saturating_sub(count);
        if batch.unreported == 0 {
            self.answered.extend(self.in_flight.remove(&tag));
        }
        Ok(())
    }

    fn answer(
        &mut self,
        InFlight { topic, partition, receipts, error, .. }: InFlight,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        let error = error.map(|code| blame(&topic, code)).transpose()?;
        if matches!(error, Some(ProduceError::Outage(_))) {
            self.stale.insert(topic.clone());
        }
        let destination = Destination::Partition { cluster: self.settings.cluster, partition, topic };
        events.push(Event::Write(WriteEvent::Produced { destination, receipts, error }));
        Ok(())
    }

    /// Asking is what refreshes the client's own view of a topic. The answer is not needed.
    fn refresh_stale(&mut self) {
        self.refreshes.take_answer();
        if self.stale.is_empty() || self.refreshes.is_busy() {
            return;
        }
        let (client, topics) = (Arc::clone(&self.client), std::mem::take(&mut self.stale));
        self.refreshes.call(move || {
            for topic in topics {
                let _ = client.client().fetch_metadata(Some(topic.as_str()), Duration::from_millis(2));
            }
        });
    }
}

/// Whose fault a failed batch is. An `Err` is the setup's, which no retry will mend.
fn blame(topic: &Topic, code: Code) -> Result<ProduceError, Problem> {
    let rejected = |too_large| {
        let why = format!("the broker refused it: {code}");
        Ok(ProduceError::Rejected(Rejection { why, too_large, ..Rejection::default() }))
    };
    let refused = |help| Err(Problem::failed(format!("`{topic}` refuses every write: {code}")).help(help));
    match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => rejected(true),
        Code::InvalidRecord | Code::InvalidTimestamp | Code::InvalidMessage | Code::InvalidDifferentRecord => {
            rejected(false)
        }
        Code::UnsupportedCompressionType => {
            refused("set `output.kafka.compression` to a codec that the broker takes, or `none`")
        }
        Code::UnsupportedForMessageFormat | Code::UnsupportedVersion | Code::UnsupportedFeature => {
            refused("the router needs Kafka 0.11 or later, with its message format")
        }
        Code::PurgeQueue | Code::PurgeInflight | Code::State => Ok(ProduceError::TransactionFailed),
        Code::MessageTimedOut => Ok(ProduceError::Outage(None)),
        _ => {
            let why = client::absence(topic, code).map_or(code.to_string(), |problem| problem.message);
            Ok(ProduceError::Outage(Some(why)))
        }
    }
}

//! Carries out `on_error` for a copy that has failed: counts it, logs it, and stops or makes a dead letter.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

use crate::metadata::Metadata;
use crate::modules::Failed;
use crate::write::{Purpose, Run, SourceBatch};
use crate::{
    Batch, Choice, Destination, Draft, Metrics, Now, OmitValue, OnError, Partitioner, Problem, Settings, Text,
    Throttle, dead_letter, is_omitted,
};

pub struct ErrorPolicy {
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    warnings: Throttle,
}

impl ErrorPolicy {
    pub fn new(settings: &Arc<Settings>, metrics: &Arc<Metrics>) -> Self {
        let warnings = Throttle::new(10, Duration::from_secs(10));
        Self { settings: Arc::clone(settings), metrics: Arc::clone(metrics), warnings }
    }

    /// An `Err` is the decision to stop.
    pub fn review(
        &mut self,
        batch: &Batch,
        Failed { record, failure, policy }: &Failed,
        now: Instant,
    ) -> Result<(), Problem> {
        self.metrics.count_failure(failure.module.as_ref().map_or("", |(module, _)| module), failure.cause);
        let stop = |help| Err(Problem::failed(format!("stopped at {}: {failure}", batch.describe(*record))).help(help));
        let fate = match policy {
            OnError::Stop => {
                return stop("mend the cause and run again, or give `--dead-letter TOPIC` or `--on-error discard`");
            }
            OnError::DeadLetter if self.settings.dead_letter.is_none() => {
                return stop("the module asks for a dead letter; give `--dead-letter TOPIC` or `dead_letter.topic`");
            }
            OnError::DeadLetter => "dead letter",
            OnError::Discard => "discarding",
            OnError::Keep => "keeping",
        };
        if let Some(unlogged) = self.warnings.admit(now) {
            let more =
                if unlogged > 0 { format!(" ({unlogged} earlier failures were not logged)") } else { String::new() };
            warn!("{fate}: {}: {}{more}", batch.describe(*record), Text(&failure.to_string()));
        }
        Ok(())
    }

    /// `None` if the record has its dead letter already.
    pub fn dead_letter(
        &self,
        source: &Rc<SourceBatch>,
        Failed { record, failure, .. }: &Failed,
        metadata: &Metadata,
        now: Now,
    ) -> Option<(Destination, Run)> {
        let settings = self.settings.dead_letter.as_ref()?;
        if !source.take_dead_letter(*record) {
            return None;
        }
        let (batch, original) = (&source.batch, source.batch.record(*record));
        let mut changes = dead_letter(batch, *record, failure, settings.group.as_deref(), now.unix_ms);
        if let (OmitValue::Always, Some(value), false) = (settings.omit_value, original.value(), is_omitted(&original))
        {
            changes.omit_value(value.len());
        }
        let (cluster, topic) = (self.settings.dead_letter_cluster(), settings.topic.clone());
        changes.topic = Some(topic.clone());
        let draft = Draft { record: *record, changes: Some(Rc::new(changes)) };

        let mut destination = Destination::Stream;
        if self.settings.batching(cluster).is_some() {
            let partitions = metadata.of(cluster, &topic).map_or(1, |metadata| metadata.partitions);
            // By key, so that it fits a topic of any size and a key's dead letters stay in order.
            let partition = match Partitioner::Murmur2.choose(batch.origin(), &draft.view(batch)) {
                Choice::Spread(spread) => spread.among(partitions, &mut 0, |_| 0),
                Choice::Exactly(partition) => partition,
            };
            destination = Destination::Partition { cluster, partition, topic };
        }
        Some((destination, Run::new(source, vec![draft], Purpose::DeadLetter)))
    }

    /// What can take the place of a dead letter that the broker has refused. An `Err` is the decision to stop.
    pub fn replace_dead_letter(&self, refused: &Run, why: &str, too_large: bool) -> Result<Run, Problem> {
        let (batch, mut draft) = (refused.batch(), refused.drafts()[0].clone());
        let may_omit = self.settings.dead_letter.as_ref().is_some_and(|it| it.omit_value == OmitValue::Oversize);
        let length = draft.view(batch).value().map_or(0, <[u8]>::len);
        if too_large
            && may_omit
            && length > 0
            && let Some(changes) = &mut draft.changes
        {
            Rc::make_mut(changes).omit_value(length);
            return Ok(Run::new(refused.source(), vec![draft], Purpose::DeadLetter));
        }
        let (record, topic) = (batch.describe(draft.record), draft.topic().unwrap_or(&batch.origin().topic));
        let problem =
            Problem::failed(format!("stopped at {record}: its dead letter cannot be written to `{topic}`: {why}"));
        Err(problem.help(match too_large {
            true => "raise that topic's `max.message.bytes`, or set `dead_letter.omit_value: oversize`",
            false => "use a dead-letter topic that is not compacted",
        }))
    }
}

//! Makes a record batch of the core's runs, or takes their source's compressed bytes.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use router_core::{Batch, Metrics, Rejection, Run};
use router_records::{BatchBuilder, RecordBatch};

use super::ProduceSettings;

pub struct Encoder {
    builder: BatchBuilder,
    metrics: Arc<Metrics>,
}

impl Encoder {
    pub fn new(metrics: &Arc<Metrics>) -> Self {
        Self { builder: BatchBuilder::default(), metrics: Arc::clone(metrics) }
    }

    pub fn encode(
        &mut self,
        runs: &[Run],
        default_timestamp: Option<i64>,
        settings: &ProduceSettings,
    ) -> io::Result<RecordBatch> {
        if let [run] = runs
            && let Some(stored) = run.stored()
        {
            self.metrics.batches_forwarded.inc();
            return Ok(stored.clone());
        }
        runs.iter().for_each(load_scattered);
        for run in runs {
            for draft in run.drafts() {
                let view = draft.view(run.batch());
                let timestamp = view.timestamp().or(default_timestamp);
                match view.changes {
                    Some(changes) if changes.touches_headers() => {
                        let (key, value, headers) = view.parts();
                        self.builder.push(timestamp, key, value, headers);
                    }
                    Some(changes) if changes.touches_content() => {
                        self.builder.copy_with(timestamp, view.key(), view.value(), &view.record);
                    }
                    _ => self.builder.copy(timestamp, &view.record),
                }
            }
        }
        self.metrics.batches_encoded.inc();
        let preserved = runs.first().and_then(|run| run.batch().codec()).filter(|_| settings.preserves_codec);
        self.builder.finish(preserved.unwrap_or(settings.codec), settings.compression_level)
    }

    pub fn encode_state(&mut self, batch: &Batch, unix_ms: i64, settings: &ProduceSettings) -> io::Result<RecordBatch> {
        for index in 0..batch.len() {
            self.builder.copy(Some(unix_ms), &batch.record(index));
        }
        self.builder.finish(settings.codec, settings.compression_level)
    }
}

/// The processor does not read ahead over the gaps between records. Asked for together, they reach its cache together.
fn load_scattered(run: &Run) {
    const CACHE_LINE: usize = 64;
    const MOST_LINES: usize = 8;
    if run.drafts().len() < run.batch().len() as usize {
        let records = run.drafts().iter().map(|draft| run.batch().record(draft.record));
        let lines = records
            .flat_map(|record| record.content.iter().step_by(CACHE_LINE).take(MOST_LINES).chain(record.content.last()));
        std::hint::black_box(lines.fold(0, |all, byte| all | byte));
    }
}

/// The rejection of a batch that has records of more than `most` bytes.
pub fn oversized(runs: &[Run], most: Option<usize>) -> Option<Rejection> {
    let most = most?;
    let why = format!("it is too large for `message.max.bytes` ({most})");
    let mut rejection = Rejection { why, too_large: true, culprits: BTreeMap::new(), spares_transaction: true };
    let sizes = runs.iter().flat_map(|run| run.drafts().iter().map(|draft| draft.size(run.batch())));
    for (index, _) in sizes.enumerate().filter(|&(_, size)| size > most) {
        rejection.culprits.insert(index, rejection.why.clone());
    }
    (!rejection.culprits.is_empty()).then_some(rejection)
}

//! Reads the partitions of a table or of some state from their beginning, and knows when it has caught up.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use router_core::{Batch, PATIENCE, Problem, Size, TopicPartition};
use router_kafka::Logs;

use super::{Item, Reader};
use crate::telemetry::Loading;

pub struct LogReader {
    reader: Reader,
    /// What is left of all that the partitions held at the start.
    unread: BTreeMap<TopicPartition, Range<i64>>,
    total: i64,
    last_moved: Instant,
}

impl LogReader {
    pub fn new(Logs { topics, mut spans }: Logs, batch_size: Size, uses_batches: bool) -> Result<Self, Problem> {
        spans.retain(|_, span| !span.is_empty());
        let (reader, total) = (Reader::of_topics(&topics, batch_size, uses_batches)?, offsets_in(&spans));
        Ok(Self { reader, unread: spans, total, last_moved: Instant::now() })
    }

    /// Those that it has not caught up with.
    pub fn behind(&self) -> impl Iterator<Item = &TopicPartition> {
        self.unread.keys()
    }

    pub fn trouble(&self) -> Option<&str> {
        self.reader.trouble.as_deref()
    }

    /// Passes on what has come, or else waits a moment.
    pub fn poll(
        &mut self,
        mut take: impl FnMut(&TopicPartition, &Batch) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.reader.poll(|partition, item| match item {
            Item::Records(batch) => take(partition, batch),
            Item::Reached(next) => {
                if let Some(unread) = self.unread.get_mut(partition).filter(|unread| unread.start < next) {
                    (unread.start, self.last_moved) = (next, Instant::now());
                    if unread.is_empty() {
                        self.unread.remove(partition);
                    }
                }
                Ok(())
            }
            Item::Restarted => {
                Err(Problem::failed(format!("{partition} was cut or made again while it was being read"))
                    .help("start the router again, which reads it anew; nothing is lost"))
            }
        })
    }

    pub fn report(&self, loading: &mut Loading<'_>) {
        match (self.trouble(), self.unread.first_key_value()) {
            (Some(trouble), _) => loading.wait_for(trouble),
            (None, Some((partition, unread))) if self.last_moved.elapsed() > PATIENCE => loading.wait_for(&format!(
                "{partition} gives nothing after offset {}, where another producer may have an open transaction",
                unread.start
            )),
            (None, _) => loading.show((self.total - offsets_in(&self.unread), self.total)),
        }
    }

    /// It does not wait.
    pub fn close(self) {
        self.reader.close(Instant::now());
    }
}

fn offsets_in(spans: &BTreeMap<TopicPartition, Range<i64>>) -> i64 {
    spans.values().fold(0, |sum, span| sum.saturating_add(span.end.saturating_sub(span.start)))
}

//! The state of one source partition: that of each module, and the clock that they share.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::clock::Clock;
use super::format::{Changelog, Checkpoint, Stored};
use super::module::{Author, Change, Message, ModuleState};
use super::{StateSettings, state_topic};
use crate::byte_map::ByteMap;
use crate::{Batch, Metrics, Problem, StateMetrics, TopicPartition};

/// How many pages are swept for each that is written, so that expired entries go faster than new ones come.
const SWEPT_PER_WRITTEN: usize = 4;

struct Named {
    module: Arc<str>,
    state: ModuleState,
    metrics: StateMetrics,
    /// The entries and the bytes that the metrics and the limit know of.
    reported: (usize, usize),
}

/// Writes that were taken back, to be made again.
#[derive(Default)]
pub(crate) struct SetAside(Vec<(usize, Author, Change)>);

pub struct PartitionState {
    settings: Arc<StateSettings>,
    metrics: Arc<Metrics>,
    pub(super) is_restoring: bool,
    /// Also those that no version now has, because a later one may.
    modules: Vec<Named>,
    /// For each record of the batch at the hooks: its time, and the clock after it.
    times: Vec<(i64, Clock)>,
    /// The last record that has left the hooks, and the clock after it.
    last: (i64, Clock),
    /// The same for each uncommitted record that moved the clock.
    ticks: VecDeque<(i64, Clock)>,
    committed_clock: Clock,
    /// That of the latest commit, which may be under way, and how many of the ticks it has passed.
    checkpoint: (Checkpoint, usize),
}

impl PartitionState {
    pub fn new(settings: &Arc<StateSettings>, metrics: &Arc<Metrics>) -> Self {
        let clock = Clock::default();
        Self {
            settings: Arc::clone(settings),
            metrics: Arc::clone(metrics),
            is_restoring: false,
            modules: Vec::new(),
            times: Vec::new(),
            last: (i64::MIN, clock),
            ticks: VecDeque::new(),
            committed_clock: clock,
            checkpoint: (Checkpoint { offset: 0, clock }, 0),
        }
    }

    pub(crate) fn of(&mut self, module: &str) -> &mut ModuleState {
        let index = self.modules.iter().position(|named| *named.module == *module).unwrap_or_else(|| {
            let (state, metrics) = (ModuleState::default(), self.metrics.state(module));
            self.modules.push(Named { module: module.into(), state, metrics, reported: (0, 0) });
            self.modules.len() - 1
        });
        &mut self.modules[index].state
    }

    /// The batch is about to meet the hooks.
    pub fn begin(&mut self, batch: &Batch, unix_ms: i64) {
        let mut clock = self.last.1;
        self.times.clear();
        self.times.extend((0..batch.len()).map(|index| (clock.advance(batch.record(index).timestamp, unix_ms), clock)));
    }

    /// A module's state, for a call that has a message of each of these authors.
    pub(crate) fn lend(
        &mut self,
        module: &str,
        batch: &Batch,
        authors: impl Iterator<Item = Author>,
    ) -> &mut ModuleState {
        let mut messages = std::mem::take(&mut self.of(module).messages);
        messages.clear();
        messages.extend(authors.map(|author| Message {
            author,
            offset: batch.offset(author.record),
            time: self.times[author.record as usize].0,
        }));
        let state = self.of(module);
        state.messages = messages;
        state
    }

    /// Takes back what every module has written for this record and those after it.
    pub(crate) fn set_aside(&mut self, record: u32) -> SetAside {
        let mut writes = Vec::new();
        for (index, named) in self.modules.iter_mut().enumerate() {
            named.state.take_back_into(Author::first_of(record), |author, change| writes.push((index, author, change)));
        }
        SetAside(writes)
    }

    pub(crate) fn put_back(&mut self, SetAside(writes): SetAside) {
        for (index, author, change) in writes.into_iter().rev() {
            self.modules[index].state.change(author, change);
        }
    }

    /// These records have left the hooks, so their writes stand.
    pub fn finalize(&mut self, batch: &Batch, records: Range<u32>) {
        let is_stored = self.settings.group.is_some();
        for record in records.clone() {
            let next = (batch.offset(record), self.times[record as usize].1);
            if std::mem::replace(&mut self.last, next).1 != next.1 && is_stored {
                self.ticks.push_back(next);
            }
        }
        let written = self.modules.iter_mut().map(|named| named.state.finalize(records.end, is_stored)).sum();
        self.sweep(SWEPT_PER_WRITTEN * ByteMap::pages_for(written).max(1));
    }

    /// Removes expired entries from at most this many pages of each module.
    pub(crate) fn sweep(&mut self, most_pages: usize) {
        let offset = self.settings.group.as_ref().map(|_| self.last.0);
        for named in &mut self.modules {
            named.state.sweep(self.last.1.time, most_pages, offset);
        }
        self.report();
    }

    /// An `Err` if the job's state is over its limit, even without this partition's expired entries.
    pub fn check_limit(&mut self) -> Result<(), Problem> {
        self.report();
        self.settings.check_limit(false).or_else(|_| {
            self.sweep(usize::MAX);
            self.settings.check_limit(false)
        })
    }

    fn report(&mut self) {
        let account = if self.is_restoring { &self.settings.restoring } else { &self.settings.used };
        for Named { state, metrics, reported, .. } in &mut self.modules {
            let (entries, bytes) = (state.entries.len(), state.entries.bytes());
            let before = std::mem::replace(reported, (entries, bytes));
            metrics.entries.inc_by(entries as i64 - before.0 as i64);
            metrics.bytes.inc_by(bytes as i64 - before.1 as i64);
            account.fetch_add(bytes.wrapping_sub(before.1), Ordering::Relaxed);
        }
    }

    /// Whether no record has met it since it was restored.
    pub(crate) fn is_untouched(&self) -> bool {
        self.last.0 == i64::MIN
    }

    /// Refuses to go on at an offset whose record is in the stored state already, and would be counted twice or dropped.
    pub(crate) fn require_unseen(&self, source: &TopicPartition, offset: i64) -> Result<(), Problem> {
        let next = self.checkpoint.0.offset.max(self.last.0.saturating_add(1));
        let Some(group) = self.settings.group.as_ref().filter(|_| offset < next) else { return Ok(()) };
        let message = format!(
            "the group would read {source} from offset {offset}, but its state already has the records before {next}"
        );
        Err(Problem::failed(message).help(format!(
            "to route those records again, or if the source was made again, use `router offsets reset`, which empties the state in `{}`; else move the group's offset to {next}",
            state_topic(group, &source.topic)
        )))
    }

    /// The memory that only commits can free.
    pub(crate) fn journal_bytes(&self) -> usize {
        let changes: usize = self.modules.iter().map(|named| named.state.journal_bytes).sum();
        changes + self.ticks.len() * size_of::<(i64, Clock)>()
    }

    fn ticks_before(&self, offset: i64) -> usize {
        self.ticks.partition_point(|(at, _)| *at < offset)
    }

    /// About how much of that a commit of this offset would free.
    pub(crate) fn bytes_before(&self, offset: i64) -> usize {
        let changes: usize = self.modules.iter().map(|named| named.state.bytes_before(offset)).sum();
        changes + self.ticks_before(offset) * size_of::<(i64, Clock)>()
    }

    /// Chooses what goes with a commit of this offset.
    pub(crate) fn propose(&mut self, offset: i64) {
        self.modules.iter_mut().for_each(|named| named.state.propose(offset));
        let ticks = self.ticks_before(offset);
        let clock = ticks.checked_sub(1).map_or(self.committed_clock, |last| self.ticks[last].1);
        self.checkpoint = (Checkpoint { offset, clock }, ticks);
    }

    /// What was proposed, as batches for the state topic of `source`.
    pub(crate) fn changelog(&self, source: &TopicPartition) -> Vec<Batch> {
        let Some(group) = &self.settings.group else { return Vec::new() };
        let mut changelog = Changelog::new(TopicPartition { topic: state_topic(group, &source.topic), ..*source });
        for named in &self.modules {
            named.state.write_proposed(&named.module, &mut changelog);
        }
        changelog.push(&Stored::Checkpoint(self.checkpoint.0));
        changelog.batches
    }

    pub(crate) fn forget_proposed(&mut self) {
        self.modules.iter_mut().for_each(|named| named.state.forget_proposed());
        self.ticks.drain(..std::mem::take(&mut self.checkpoint.1));
        self.ticks.shrink_to(self.ticks.len() * 4);
        self.committed_clock = self.checkpoint.0.clock;
    }

    /// Takes up a record of the state topic.
    pub(super) fn restore(&mut self, stored: Stored<'_>) {
        match stored {
            Stored::Checkpoint(checkpoint) => {
                (self.checkpoint.0, self.committed_clock, self.last.1) =
                    (checkpoint, checkpoint.clock, checkpoint.clock);
            }
            Stored::Put(module, entry) => self.of(module).entries.put(entry),
            Stored::Removal(module, key) => self.of(module).entries.remove(key),
        }
    }

    pub(super) fn check_restored_size(&mut self) -> Result<(), Problem> {
        self.report();
        self.settings.check_limit(true)
    }

    /// From now on it counts against the limit in full.
    pub(crate) fn end_restoring(&mut self) {
        let bytes = self.modules.iter().map(|named| named.reported.1).sum();
        self.settings.used.fetch_add(bytes, Ordering::Relaxed);
        self.settings.restoring.fetch_sub(bytes, Ordering::Relaxed);
        self.is_restoring = false;
    }

    /// The offset that it was committed with.
    pub(super) fn restored_offset(&self) -> i64 {
        self.checkpoint.0.offset
    }
}

impl Drop for PartitionState {
    fn drop(&mut self) {
        self.modules.iter_mut().for_each(|named| named.state = ModuleState::default());
        self.report();
    }
}

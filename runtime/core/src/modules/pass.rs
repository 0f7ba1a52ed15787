//! Takes a batch through the deciding hooks of a chain, a little at a time, and finds the record to blame.
//!
//! It can stop between any two calls, so that its worker keeps hearing its events. When a hook is slow or
//! multiplies its records, the batch is cut between two records and the front goes ahead alone.

use std::ops::Range;
use std::rc::Rc;

use super::chain::{Chain, Step};
use super::{Drafts, Fault};
use crate::state::Author;
use crate::{
    Batch, Cause, Draft, Failure, ModuleState, OnError, Outcome, PartitionState, RecordLimits, Replayed, Routing,
    TimeSlice, Topic, Verdict,
};

/// How much memory the copies of one part may take before it is cut.
const PART_BYTES: usize = 4 << 20;
/// What a copy takes beside its changes, here and in a producer.
const COPY_BYTES: usize = 64;

/// Records that have met every hook.
pub struct Routed {
    pub records: Range<u32>,
    /// Both are in the order of their records.
    pub drafts: Vec<Draft>,
    pub failures: Vec<Failed>,
}

impl Routed {
    /// Whether it has as many copies as records, unchanged and for one topic.
    pub fn is_whole(&self) -> bool {
        let is_like_first = |draft: &Draft| draft.is_unchanged() && draft.topic() == self.drafts[0].topic();
        self.drafts.len() == self.records.len() && self.drafts.iter().all(is_like_first)
    }

    /// In a replay, takes out the copies that were written when their record failed.
    pub(crate) fn drop_written(&mut self, batch: &Batch, routing: &Routing) {
        if batch.replayed.is_empty() {
            return;
        }
        let mut are_written = Vec::new();
        for drafts in self.drafts.chunk_by(|a, b| a.record == b.record) {
            let Replayed { written, destination, .. } = &batch.replayed[drafts[0].record as usize];
            let copies: Vec<_> = drafts.iter().map(|draft| routing.fingerprint(draft, batch)).collect();
            are_written.extend(written.find(&copies, destination.as_ref()));
        }
        let mut are_written = are_written.into_iter();
        self.drafts.retain(|_| are_written.next() != Some(true));
    }
}

#[derive(Clone)]
pub struct Failed {
    pub record: u32,
    pub failure: Failure,
    pub policy: OnError,
}

pub enum Progress {
    Routed(Routed),
    /// The module misbehaved on one of these records. Advancing again deals with that as configured.
    Suspect(Range<u32>, Failure),
    OutOfTime,
    Outage(String),
    Done,
}

pub struct Pass {
    /// The last holds the earliest records.
    parts: Vec<Part>,
    /// The records that are in no part yet.
    rest: Range<u32>,
}

struct Part {
    routed: Routed,
    step: usize,
    /// For the first drafts, from this step's hook.
    verdicts: Vec<Verdict>,
    tally: Tally,
    /// After a batch failed: how many of its drafts must still go alone, and its size while none is guilty.
    alone: usize,
    innocent_batch: Option<usize>,
}

#[derive(Default)]
struct Tally {
    checked: usize,
    part_bytes: usize,
    record_copies: usize,
    record_bytes: usize,
}

enum Checked {
    All,
    CutAt(usize),
    Suspect(u32, Rc<Failure>),
}

impl Pass {
    pub fn new(records: Range<u32>) -> Self {
        Self { parts: Vec::new(), rest: records }
    }

    fn begin_part(&mut self, chain: &Chain) {
        let end = if chain.takes_records_singly() { self.rest.start + 1 } else { self.rest.end };
        let records = std::mem::replace(&mut self.rest.start, end)..end;
        let drafts = records.clone().map(|record| Draft { record, changes: None }).collect();
        self.parts.push(Part::new(Routed { records, drafts, failures: Vec::new() }, 0, Vec::new()));
    }

    /// `default_topic` is where a copy goes if no module names a topic. `state` must have begun the batch.
    pub fn advance(
        &mut self,
        chain: &mut Chain,
        batch: &Batch,
        default_topic: Option<&Topic>,
        limits: &RecordLimits,
        mut state: Option<&mut PartitionState>,
        time: &mut TimeSlice,
    ) -> Progress {
        if self.parts.is_empty() && !self.rest.is_empty() {
            self.begin_part(chain);
        }
        while let Some(part) = self.parts.last_mut() {
            let Some(step) = chain.deciding.get(part.step) else {
                let part = self.parts.remove(self.parts.len() - 1);
                return Progress::Routed(part.finish());
            };
            let mut state = state.as_deref_mut().filter(|_| step.uses_state);
            let cut = match part.check(limits, state.as_deref_mut().map(|state| state.of(&step.module))) {
                Checked::CutAt(cut) => cut,
                Checked::Suspect(record, failure) => {
                    return Progress::Suspect(
                        record..record + 1,
                        Failure::clone(&failure).in_hook(&step.module, step.hook),
                    );
                }
                Checked::All if part.verdicts.len() == part.routed.drafts.len() => {
                    part.apply(step, default_topic);
                    continue;
                }
                Checked::All if !time.is_over() => match part.call(chain, batch, default_topic, state, time) {
                    Some(progress) => return progress,
                    None => continue,
                },
                Checked::All => {
                    let drafts = &part.routed.drafts;
                    drafts.partition_point(|draft| draft.record < drafts[part.verdicts.len()].record)
                }
            };
            if cut == 0 {
                return Progress::OutOfTime;
            }
            let front = part.cut_front(cut);
            self.parts.push(front);
        }
        Progress::Done
    }
}

impl Part {
    fn new(routed: Routed, step: usize, verdicts: Vec<Verdict>) -> Self {
        Self { routed, step, verdicts, tally: Tally::default(), alone: 0, innocent_batch: None }
    }

    fn call(
        &mut self,
        chain: &mut Chain,
        batch: &Batch,
        default_topic: Option<&Topic>,
        state: Option<&mut PartitionState>,
        time: &mut TimeSlice,
    ) -> Option<Progress> {
        let waiting = &self.routed.drafts[self.verdicts.len()..];
        let size = if self.alone > 0 { 1 } else { chain.deciding[self.step].pace.size() };
        let drafts = &waiting[..size.min(waiting.len())];
        let is_fresh = chain.is_fresh(self.step);
        let first = author(&self.routed.drafts, self.verdicts.len(), self.step);
        let mut state = state.map(|state| state.lend(&chain.deciding[self.step].module, batch, authors(first, drafts)));
        let given = Drafts { batch, drafts, default_topic };
        let result = chain.decide(self.step, given, state.as_deref_mut(), &mut self.verdicts, time);
        if let (Err(_), Some(state)) = (&result, state) {
            state.take_back(first);
        }

        let step = &mut chain.deciding[self.step];
        match result {
            Ok(()) => {}
            Err(Fault::Outage(why)) => return Some(Progress::Outage(why)),
            Err(Fault::Crash(failure)) if drafts.len() == 1 && is_fresh => {
                self.verdicts.push(Verdict::Fail(Rc::new(failure)));
                self.innocent_batch = None;
            }
            Err(Fault::Crash(failure)) => {
                if self.alone == 0 {
                    (self.alone, self.innocent_batch) = (drafts.len(), Some(drafts.len()).filter(|&size| size > 1));
                }
                // The size of a batch is the router's choice, and may be all that broke a limit.
                let is_own_doing = drafts.len() == 1 || matches!(failure.cause, Cause::Trap | Cause::StackLimit);
                if !is_own_doing {
                    return None;
                }
                let records = drafts[0].record..drafts[drafts.len() - 1].record + 1;
                return Some(Progress::Suspect(records, failure.in_hook(&step.module, step.hook)));
            }
        }
        self.alone = self.alone.saturating_sub(1);
        if self.alone == 0
            && let Some(size) = self.innocent_batch.take()
        {
            step.pace.back_off(size);
        }
        None
    }

    /// Holds the new verdicts to the limits for one record, and takes back the writes of those that have failed.
    fn check(&mut self, limits: &RecordLimits, mut state: Option<&mut ModuleState>) -> Checked {
        let (drafts, tally) = (&self.routed.drafts, &mut self.tally);
        while let Some(verdict) = self.verdicts.get_mut(tally.checked) {
            let draft = &drafts[tally.checked];
            if tally.checked > 0 && drafts[tally.checked - 1].record != draft.record {
                if tally.part_bytes > PART_BYTES {
                    return Checked::CutAt(tally.checked);
                }
                (tally.record_copies, tally.record_bytes) = (0, 0);
            }
            tally.checked += 1;
            match verdict {
                Verdict::Keep => tally.record_copies += 1,
                Verdict::Discard => {}
                Verdict::Edit(_) | Verdict::Emit(_) => {
                    let earlier = draft.changes.as_ref().map_or(0, |changes| changes.memory());
                    let bytes = verdict.changes().iter().map(|changes| earlier + changes.memory()).sum();
                    if let Err(error) = tally.add(verdict.changes().len(), bytes, limits) {
                        *verdict = Verdict::fail(Cause::SizeLimit, &error);
                    }
                }
                Verdict::Fail(_) => {}
            }
            let Verdict::Fail(failure) = verdict else { continue };
            let (failure, author) = (Rc::clone(failure), author(drafts, tally.checked - 1, self.step));
            tally.part_bytes += failure.error.len();
            if let Some(state) = state.as_mut().filter(|it| failure.cause != Cause::Verdict && it.has_write_of(author))
            {
                // The drafts after it may have seen what it wrote, so they meet the hook again: one at a time, or each
                // further failure would repeat all the rest.
                state.take_back(author);
                self.alone += self.verdicts.len() - tally.checked;
                self.verdicts.truncate(tally.checked);
            }
            if !failure.cause.is_deliberate() {
                return Checked::Suspect(draft.record, failure);
            }
        }
        Checked::All
    }

    fn apply(&mut self, step: &Step, default_topic: Option<&Topic>) {
        let Routed { drafts, failures, .. } = &mut self.routed;
        let before = std::mem::replace(drafts, Vec::with_capacity(self.verdicts.len()));
        let mut outcomes = [0; Outcome::ALL.len()];
        for (draft, verdict) in before.into_iter().zip(self.verdicts.drain(..)) {
            outcomes[verdict.outcome() as usize] += 1;
            match verdict {
                Verdict::Keep => drafts.push(draft),
                Verdict::Discard => {}
                Verdict::Edit(changes) => drafts.push(draft.changed_by(&changes)),
                Verdict::Emit(copies) => drafts.extend(copies.iter().map(|changes| draft.changed_by(changes))),
                Verdict::Fail(failure) => {
                    let policy = if failure.cause == Cause::Verdict { OnError::DeadLetter } else { step.on_error };
                    let destination = draft.topic().or(default_topic).cloned();
                    let failure =
                        Failure { destination, ..Rc::unwrap_or_clone(failure) }.in_hook(&step.module, step.hook);
                    failures.push(Failed { record: draft.record, failure, policy });
                    if policy == OnError::Keep {
                        drafts.push(draft);
                    }
                }
            }
        }
        for (counter, count) in step.outcomes.iter().zip(outcomes).filter(|(_, count)| *count > 0) {
            counter.inc_by(count);
        }
        self.step += 1;
        self.tally = Tally::default();
    }

    /// Splits off the drafts before `cut`, which all have checked verdicts.
    fn cut_front(&mut self, cut: usize) -> Self {
        let Routed { records, drafts, failures } = &mut self.routed;
        let boundary = drafts[cut].record;
        let front = Routed {
            records: std::mem::replace(&mut records.start, boundary)..boundary,
            drafts: drafts.drain(..cut).collect(),
            failures: failures.extract_if(.., |failed| failed.record < boundary).collect(),
        };
        self.tally = Tally::default();
        let mut front = Self::new(front, self.step, self.verdicts.drain(..cut).collect());
        front.tally.checked = cut;
        front
    }

    fn finish(mut self) -> Routed {
        self.routed.failures.sort_by_key(|failed| failed.record);
        self.routed
    }
}

fn author(drafts: &[Draft], index: usize, step: usize) -> Author {
    let record = drafts[index].record;
    let copy = index - drafts[..index].partition_point(|draft| draft.record < record);
    Author { record, step: step as u32, copy: copy as u32 }
}

/// `first` is that of the first draft.
fn authors(first: Author, drafts: &[Draft]) -> impl Iterator<Item = Author> {
    drafts.iter().scan(first, |next, &Draft { record, .. }| {
        let author = if record == next.record { *next } else { Author { record, copy: 0, ..*next } };
        *next = Author { copy: author.copy + 1, ..author };
        Some(author)
    })
}

impl Tally {
    fn add(&mut self, copies: usize, bytes: usize, limits: &RecordLimits) -> Result<(), String> {
        if self.record_copies + copies > limits.copies as usize {
            return Err(format!("it makes more copies of one record than `limits.copies` ({})", limits.copies));
        }
        if self.record_bytes + bytes > limits.record_size.0 {
            return Err(format!(
                "its changes to one record are more than `limits.record_size` ({})",
                limits.record_size
            ));
        }
        self.record_copies += copies;
        self.record_bytes += bytes;
        self.part_bytes += bytes + copies * COPY_BYTES;
        Ok(())
    }
}

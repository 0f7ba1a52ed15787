//! What passes between the core and a module's hooks.

use std::fmt;
use std::rc::Rc;

use super::{Batch, Cause, Changes, Failure, Position, Topic, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hook {
    OnConsume,
    Route,
    OnSend,
    OnAcknowledgement,
    OnCommit,
}

impl Hook {
    /// The hooks that return verdicts, in the order in which a record meets them.
    pub const DECIDING: [Self; 3] = [Self::OnConsume, Self::Route, Self::OnSend];

    pub fn name(self) -> &'static str {
        match self {
            Self::OnConsume => "on-consume",
            Self::Route => "route",
            Self::OnSend => "on-send",
            Self::OnAcknowledgement => "on-acknowledgement",
            Self::OnCommit => "on-commit",
        }
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One copy of a source record, on its way through the modules.
#[derive(Clone)]
pub struct Draft {
    /// An index into the batch.
    pub record: u32,
    pub changes: Option<Rc<Changes>>,
}

impl Draft {
    #[inline]
    pub fn view<'a>(&'a self, batch: &'a Batch) -> View<'a> {
        View { record: batch.record(self.record), changes: self.changes.as_deref() }
    }

    /// The topic that a module named, if any did.
    pub fn topic(&self) -> Option<&Topic> {
        self.changes.as_ref()?.topic.as_ref()
    }

    /// Whether it would be written just as it was read, wherever it goes.
    pub fn is_unchanged(&self) -> bool {
        self.changes.as_ref().is_none_or(|changes| !changes.touches_content() && changes.timestamp.is_none())
    }

    /// Whether nothing that a module did bears on its topic or its partition.
    pub fn stays_in_place(&self) -> bool {
        self.changes.as_ref().is_none_or(|it| it.topic.is_none() && it.placement.is_none() && !it.sets_key())
    }

    /// The bytes of its key, value and headers.
    pub fn size(&self, batch: &Batch) -> usize {
        self.sizes(batch).0
    }

    /// No less than it takes in a Kafka batch, before compression.
    pub fn wire_size(&self, batch: &Batch) -> usize {
        self.sizes(batch).1
    }

    /// Both at once.
    #[inline]
    pub(crate) fn sizes(&self, batch: &Batch) -> (usize, usize) {
        const FRAMING: usize = 32;
        match &self.changes {
            Some(changes) if changes.touches_headers() => {
                let (bytes, headers) = self.view(batch).size_and_header_count();
                (bytes, FRAMING + bytes + 8 * headers)
            }
            changes => {
                let record = batch.record(self.record);
                let growth = changes.as_ref().map_or(0, |changes| changes.growth_of(&record));
                let sizes = (batch.size(self.record..self.record + 1), FRAMING + record.content.len());
                (sizes.0.saturating_add_signed(growth), sizes.1.saturating_add_signed(growth))
            }
        }
    }

    /// The content of changes that drafts share counts for each, because each will be that large when it is written.
    pub fn changes_memory(drafts: &[Self]) -> usize {
        let shared = |changes: &Rc<Changes>| if Rc::strong_count(changes) > 2 { size_of::<Changes>() } else { 0 };
        drafts.iter().flat_map(|draft| &draft.changes).map(|changes| changes.memory() - shared(changes)).sum()
    }

    pub fn changed_by(&self, later: &Rc<Changes>) -> Self {
        let changes = match &self.changes {
            Some(earlier) => Rc::new(earlier.then(later)),
            None => Rc::clone(later),
        };
        Self { record: self.record, changes: Some(changes) }
    }
}

/// A hook's answer for one draft. Drafts with the same answer share its content.
#[derive(Clone)]
pub enum Verdict {
    Keep,
    Discard,
    /// One changed copy.
    Edit(Rc<Changes>),
    /// One set of changes for each copy.
    Emit(Rc<[Rc<Changes>]>),
    Fail(Rc<Failure>),
}

/// A verdict as it is counted and shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Kept,
    Changed,
    Discarded,
    DeadLettered,
    Failed,
}

impl Outcome {
    pub const ALL: [Self; 5] = [Self::Kept, Self::Changed, Self::Discarded, Self::DeadLettered, Self::Failed];

    pub fn name(self) -> &'static str {
        ["kept", "changed", "discarded", "dead_lettered", "failed"][self as usize]
    }
}

impl Verdict {
    #[inline]
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Keep => Outcome::Kept,
            Self::Discard => Outcome::Discarded,
            Self::Emit(copies) if copies.is_empty() => Outcome::Discarded,
            Self::Edit(_) | Self::Emit(_) => Outcome::Changed,
            Self::Fail(failure) if failure.cause == Cause::Verdict => Outcome::DeadLettered,
            Self::Fail(_) => Outcome::Failed,
        }
    }

    /// The changes of each copy, if it has changed any.
    pub fn changes(&self) -> &[Rc<Changes>] {
        match self {
            Self::Edit(changes) => std::slice::from_ref(changes),
            Self::Emit(copies) => copies,
            Self::Keep | Self::Discard | Self::Fail(_) => &[],
        }
    }

    pub fn fail(cause: Cause, error: &str) -> Self {
        Self::Fail(Rc::new(Failure::new(cause, error, None)))
    }
}

/// The final outcome of one copy.
#[derive(Clone, Debug)]
pub struct Acknowledgement {
    pub source: Position,
    pub topic: Topic,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub timestamp: Option<i64>,
    pub key_size: Option<u32>,
    pub value_size: Option<u32>,
    pub error: Option<String>,
}

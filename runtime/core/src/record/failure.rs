//! Why one record could not be routed, and what may be done about it.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Hook, Topic};

/// The fixed list behind the `router.cause` header and the `cause` label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Verdict,
    Error,
    Trap,
    TimeLimit,
    MemoryLimit,
    StackLimit,
    SizeLimit,
    InvalidVerdict,
    NoDestination,
    UnknownTopic,
    TopicNotAllowed,
    TopicLimit,
    PartitionOutOfRange,
    Rejected,
}

impl Cause {
    pub const ALL: [Self; 14] = {
        use Cause::*;
        [
            Verdict,
            Error,
            Trap,
            TimeLimit,
            MemoryLimit,
            StackLimit,
            SizeLimit,
            InvalidVerdict,
            NoDestination,
            UnknownTopic,
            TopicNotAllowed,
            TopicLimit,
            PartitionOutOfRange,
            Rejected,
        ]
    };

    /// Whether the module meant it. Only what it did not mean counts against a new version.
    pub fn is_deliberate(self) -> bool {
        matches!(self, Self::Verdict | Self::Error)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Verdict => "verdict",
            Self::Error => "error",
            Self::Trap => "trap",
            Self::TimeLimit => "time_limit",
            Self::MemoryLimit => "memory_limit",
            Self::StackLimit => "stack_limit",
            Self::SizeLimit => "size_limit",
            Self::InvalidVerdict => "invalid_verdict",
            Self::NoDestination => "no_destination",
            Self::UnknownTopic => "unknown_topic",
            Self::TopicNotAllowed => "topic_not_allowed",
            Self::TopicLimit => "topic_limit",
            Self::PartitionOutOfRange => "partition_out_of_range",
            Self::Rejected => "rejected",
        }
    }
}

// Of two failures of one record, the one whose policy is least decides its fate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    Stop,
    DeadLetter,
    Discard,
    Keep,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub error: String,
    pub module: Option<(Arc<str>, Hook)>,
    /// Where the copy was headed.
    pub destination: Option<Topic>,
}

impl Failure {
    /// A module decides how long its message is; a dead letter must still fit its topic.
    const MAX_ERROR_BYTES: usize = 4096;

    pub fn new(cause: Cause, error: &str, destination: Option<&Topic>) -> Self {
        Self {
            cause,
            error: error[..error.floor_char_boundary(Self::MAX_ERROR_BYTES)].to_owned(),
            module: None,
            destination: destination.cloned(),
        }
    }

    pub fn in_hook(self, module: &Arc<str>, hook: Hook) -> Self {
        Self { module: Some((Arc::clone(module), hook)), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause.name())?;
        if let Some((module, hook)) = &self.module {
            write!(f, " in `{hook}` of module `{module}`")?;
        }
        write!(f, ": {}", self.error)
    }
}

//! The rules of routing, with no I/O, clock or thread, so that they can be property-tested.

mod budget;
mod changes;
mod dead_letter;
mod failure;
mod lane;
mod ledger;
mod partitioner;
mod pattern;
mod ports;
mod record;
mod schema;
mod topic;
mod verdict;
mod write;

pub use budget::{Budget, Charge};
pub use changes::{Changes, Edit, Placement, View};
pub use dead_letter::{OmitValue, dead_letter, is_omitted};
pub use failure::{Cause, Failure, OnError};
pub use lane::{Lane, RoundLimits};
pub use ledger::{Ledger, Pending, ResumeAt};
pub use partitioner::{Choice, Partitioner};
pub use pattern::{HeaderFilter, Patterns};
pub use ports::{Claim, Event, Input, Outcome, Receipt, Sink, Source, Target};
pub use record::{Batch, Header, Origin, Position, Record, put_bytes};
pub use schema::{Answer, Question, Reference, Registration, Schema, Schemas, Unanswered};
pub use topic::{InvalidTopic, Topic};
pub use verdict::{Acknowledgement, Draft, Hook, Verdict};
pub use write::{Held, Purpose, Sender, Share, Write};

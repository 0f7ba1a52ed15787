//! Records, and what a module can make of one.

mod batch;
mod changes;
mod dead_letter;
mod failure;
mod partitioner;
mod pattern;
mod schema;
mod topic;
mod verdict;

pub use batch::{Batch, Header, Origin, Position, Record, TopicPartition, put_bytes};
pub use changes::{Changes, Edit, Placement, View};
pub use dead_letter::{OmitValue, dead_letter, is_omitted};
pub use failure::{Cause, Failure, OnError};
pub use partitioner::{Choice, Partitioner};
pub use pattern::{HeaderFilter, Patterns};
pub use schema::{Answer, Question, Reference, Registration, Schema, Schemas, Unanswered};
pub use topic::{InvalidTopic, Topic};
pub use verdict::{Acknowledgement, Draft, Hook, Verdict};

//! Records, and what a module can make of one.

mod batch;
mod changes;
mod dead_letter;
mod encoded;
mod failure;
mod partitioner;
mod pattern;
mod schema;
mod topic;
mod verdict;
mod written_copies;

pub use batch::{Batch, Origin, Position, TopicPartition};
pub use changes::{Changes, Edit, Placement, View};
pub(crate) use dead_letter::Replayed;
pub use dead_letter::{OmitValue, StoredLetter, dead_letter, is_omitted};
pub(crate) use encoded::SMALL_BATCH;
pub use encoded::{DAMAGE_HELP, EncodedBatch, Inflation};
pub use failure::{Cause, Failure, OnError};
pub use partitioner::{Choice, Partitioner, Spread};
pub use pattern::{HeaderFilter, Patterns};
pub use router_records::{Header, Record};
pub use schema::{
    Answer, Guid, Question, RecordPart, Reference, Registration, Schema, SchemaCopy, SchemaId, Schemas, Unanswered,
};
pub use topic::{InvalidTopic, OutputTopic, Topic, is_output_name};
pub use verdict::{Acknowledgement, Draft, Hook, Outcome, Verdict};
pub use written_copies::{Fingerprint, WrittenCopies};

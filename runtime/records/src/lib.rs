//! Kafka's record batches, with no I/O. A [`RecordBatch`] is what a broker stores, a [`RecordReader`] inflates it
//! into [`Records`] a part at a time, and a [`BatchBuilder`] makes a new one.
//!
//! Every byte that it reads may come from a broken or hostile broker.

mod batch;
mod builder;
mod codec;
mod legacy;
mod lz4;
mod reader;
mod records;
mod snappy;
#[cfg(test)]
mod tests;
mod varint;

pub use batch::{ProducerEpoch, RecordBatch, Stamp, StampedBatch};
pub use builder::BatchBuilder;
pub use codec::Codec;
pub use reader::RecordReader;
pub use records::{Header, Headers, Record, Records};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Damaged(String),
    #[error("it inflates past the limit")]
    TooLarge,
}

fn damaged(why: &str) -> Unreadable {
    Unreadable::Damaged(why.to_owned())
}

impl From<std::io::Error> for Unreadable {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Damaged(format!("it cannot be inflated: {error}")))
    }
}

//! The trait for a module that remembers things or has more than one hook.

use crate::{Config, Record, Records, Result, Verdict};

/// Every hook of the contract. Write the ones that you need, inside [`export!`](crate::export).
///
/// Each worker has its own instance, whose fields are lost on a trap or a reload. What must last goes in
/// [`state`](crate::state). A record can arrive again after a trap, a restart or a rebalance.
pub trait Module: Sized + 'static {
    /// Called once, before any hook. An error refuses the module.
    fn configure(config: &Config) -> Result<Self>;

    /// Sees a batch before one of the next three is given its records. It can prefetch what they will need of the
    /// [`state`](crate::state::prefetch) or of a [table](crate::tables::prefetch), in one call to the router.
    fn on_batch(&mut self, _records: Records<'_>) {}

    /// Sees each record before any module routes it.
    fn on_consume(&mut self, _record: &Record) -> Result<Verdict> {
        Ok(Verdict::Keep)
    }

    fn route(&mut self, _record: &Record) -> Result<Verdict> {
        Ok(Verdict::Keep)
    }

    /// Sees each outgoing copy, before its partition is chosen.
    fn on_send(&mut self, _record: &Record) -> Result<Verdict> {
        Ok(Verdict::Keep)
    }

    /// Sees the final outcome of each copy.
    fn on_acknowledgement(&mut self, _acknowledgements: &[Acknowledgement]) {}

    /// Sees the offsets that were committed. Each is the next one to read.
    fn on_commit(&mut self, _offsets: &[Position]) {}

    /// Called last, on shutdown or reload, but not after a trap.
    fn close(&mut self) {}
}

/// A place in a topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// The final outcome of one copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acknowledgement {
    pub source: Position,
    pub topic: String,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub timestamp: Option<i64>,
    /// In bytes; `None` for a null key.
    pub key_size: Option<u32>,
    /// In bytes; `None` for a tombstone.
    pub value_size: Option<u32>,
    /// Why the copy was not written.
    pub error: Option<String>,
}

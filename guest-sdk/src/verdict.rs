//! What a hook can decide, and the builder for changes to a copy.

use serde::Serialize;

use crate::Result;

/// What a hook decides for one record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Carry on unchanged.
    Keep,
    /// Discard on purpose.
    Discard,
    /// Carry on unchanged, headed for this topic.
    Forward(String),
    /// Carry on as one copy for each entry.
    Emit(Vec<Edits>),
    /// Write the record as it was read to the dead-letter topic, with this reason.
    DeadLetter(String),
}

impl Verdict {
    pub fn keep_if(condition: bool) -> Self {
        if condition { Self::Keep } else { Self::Discard }
    }

    pub fn forward(topic: impl Into<String>) -> Self {
        Self::Forward(topic.into())
    }

    /// One changed copy.
    pub fn edit(edits: Edits) -> Self {
        Self::Emit(vec![edits])
    }

    /// Any number of copies, in this order.
    pub fn emit(copies: impl IntoIterator<Item = Edits>) -> Self {
        Self::Emit(copies.into_iter().collect())
    }

    pub fn dead_letter(reason: impl Into<String>) -> Self {
        Self::DeadLetter(reason.into())
    }
}

impl From<Edits> for Verdict {
    fn from(edits: Edits) -> Self {
        Self::edit(edits)
    }
}

/// One change. [`Edits`] has a method for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edit {
    Topic(String),
    Partition(i32),
    PartitionBy(Vec<u8>),
    AnyPartition,
    Timestamp(i64),
    Key(Option<Vec<u8>>),
    Value(Option<Vec<u8>>),
    AddHeader(String, Option<Vec<u8>>),
    RemoveHeader(String),
}

/// The changes to one copy, which apply in order. What none touches stays byte for byte.
///
/// ```
/// # use wasm_router_sdk::{Edits, Verdict};
/// let audit = Edits::new().topic("audit").set_header("seen-by", "router").clear_key();
/// let original_and_audit = Verdict::emit([Edits::new(), audit]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "edits do nothing until a verdict holds them"]
pub struct Edits(pub(crate) Vec<Edit>);

impl Edits {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn topic(self, topic: impl Into<String>) -> Self {
        self.with(Edit::Topic(topic.into()))
    }

    pub fn partition(self, partition: i32) -> Self {
        self.with(Edit::Partition(partition))
    }

    /// Chooses the partition by the hash of these bytes, which are not sent.
    pub fn partition_by(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.with(Edit::PartitionBy(bytes.into()))
    }

    /// Any partition will do. Order is not kept.
    pub fn any_partition(self) -> Self {
        self.with(Edit::AnyPartition)
    }

    /// Milliseconds since the Unix epoch.
    pub fn timestamp(self, milliseconds: i64) -> Self {
        self.with(Edit::Timestamp(milliseconds))
    }

    /// The new key also decides the partition, unless another edit does.
    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        self.with(Edit::Key(Some(key.into())))
    }

    pub fn clear_key(self) -> Self {
        self.with(Edit::Key(None))
    }

    pub fn value(self, value: impl Into<Vec<u8>>) -> Self {
        self.with(Edit::Value(Some(value.into())))
    }

    /// Sets the value to this, as JSON.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Result<Self> {
        Ok(self.value(serde_json::to_vec(value)?))
    }

    /// Makes the copy a tombstone.
    pub fn clear_value(self) -> Self {
        self.with(Edit::Value(None))
    }

    /// Adds a header after the others, even if one has the same name.
    pub fn add_header(self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.with(Edit::AddHeader(name.into(), Some(value.into())))
    }

    pub fn add_null_header(self, name: impl Into<String>) -> Self {
        self.with(Edit::AddHeader(name.into(), None))
    }

    /// Replaces every header of this name with one.
    pub fn set_header(self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        let name = name.into();
        self.remove_header(name.clone()).add_header(name, value)
    }

    /// Removes every header of this name.
    pub fn remove_header(self, name: impl Into<String>) -> Self {
        self.with(Edit::RemoveHeader(name.into()))
    }

    pub fn as_slice(&self) -> &[Edit] {
        &self.0
    }

    fn with(mut self, edit: Edit) -> Self {
        self.0.push(edit);
        self
    }
}

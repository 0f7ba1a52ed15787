//! The orders that a test gives the obedient modules, as a record's value.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Settings {
    /// An order, as JSON text, to follow instead of the record's.
    always: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Keep,
    Discard,
    Forward(String),
    DeadLetter(String),
    Fail(String),
    Emit(Vec<Vec<Change>>),
    /// Sets the value to the topic's partition count.
    CountPartitions(String),
    /// Sets the value to all else that the hook was shown.
    Describe,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Topic(String),
    Partition(i32),
    PartitionBy(String),
    AnyPartition,
    Timestamp(i64),
    Key(Option<String>),
    Value(Option<String>),
    /// Sets both the key and the value.
    Bytes(Vec<u8>),
    AddHeader(String, Option<String>),
    RemoveHeader(String),
}

impl Order {
    /// A value that is no order is kept.
    pub fn of(value: Option<&[u8]>, settings: &Settings) -> Self {
        let order = settings.always.as_deref().map(str::as_bytes).or(value);
        order.and_then(|order| serde_json::from_slice(order).ok()).unwrap_or(Self::Keep)
    }
}

//! Answers the modules' questions about schemas: from Confluent's registry API, or from memory in a test.

mod api;
mod cache;
mod memory;

pub use cache::Registry;
pub use memory::{Memory, ReadOnly, guid_of};

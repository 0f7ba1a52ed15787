//! Answers the modules' questions about schemas: from Confluent's registry API, or from memory in a test.
//! It also copies schemas to the outputs' registries, and puts their ids there into the copies.

mod api;
mod cache;
mod memory;
mod registries;
mod transfer;
mod translator;

pub use memory::{Memory, ReadOnly, guid_of};
pub use registries::Registries;
pub use translator::Translation;

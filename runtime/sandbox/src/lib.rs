//! Runs modules, each inside its limits and with nothing that it was not given.

mod bindings;
mod cache;
mod clock;
mod compiler;
mod describe;
mod engine;
mod exchange;
mod fields;
mod guest_log;
mod host;
mod instance;
mod linker;
mod module;
mod schemas;
mod state;
mod store;
mod tables;
mod wasi;
mod wrap;

pub use cache::Cache;
pub use clock::TestClock;
pub use compiler::{COMPILER_THREAD, return_memory};
pub use describe::Import;
pub use engine::{Sandbox, Sandboxes};
pub use host::{PartitionCount, Services};
pub use instance::{Instance, StartError};
pub use module::{Module, ModuleFile};

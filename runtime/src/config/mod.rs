//! Turns a config file, the environment and the flags into one checked `Job`.

mod deserialize;
mod environment;
mod file;
mod invocation;
mod job;
mod limits;
mod node;
mod quantity;
mod resolve;
mod text_file;
mod yaml;

pub use file::{Cluster, Compression, Format, OutOfRange, UnknownTopic};
pub use invocation::{Invocation, ModuleFlag};
pub use job::{
    Connection, DeadLetter, End, Input, Job, KafkaInput, ModuleSource, ModuleSpec, Output, Property, Selection,
};
pub use limits::Limits;
pub use quantity::{Start, Time};

//! Turns a config file, the environment and the flags into one checked `Job`.

mod cases;
mod deserialize;
mod ends;
mod environment;
mod file;
mod findings;
mod invocation;
mod job;
mod limits;
mod node;
mod quantity;
mod resolve;
mod schema;
mod sketch;
mod text_file;
mod yaml;

pub use cases::{Case, Expectation, read_cases};
pub use file::{Cluster, Compression, Format, OutOfRange, UnknownTopic};
pub use invocation::{Invocation, ModuleFlag};
pub use job::{
    Connection, DeadLetter, End, Input, Job, KafkaInput, ModuleSource, ModuleSpec, Output, Property, Selection,
};
pub use limits::Limits;
pub use quantity::{Start, Time};
pub use schema::json_schema;
pub use sketch::{Content, Sketch};

//! Turns a config file, the environment and the flags into one checked `Job`.

mod builtins;
mod cases;
mod deserialize;
mod ends;
mod environment;
mod file;
mod findings;
mod invocation;
mod job;
mod limits;
mod modules;
mod node;
mod quantity;
mod resolve;
mod schema;
mod security;
mod sketch;
mod text_file;
mod warnings;
mod yaml;

pub use cases::{Case, Expectation, read_cases};
pub use file::{Cluster, Compression, Delivery, Format, OutOfRange, Reload, UnknownTopic};
pub use invocation::{Invocation, ModuleFlag};
pub use job::{Connection, DeadLetter, End, Input, Job, KafkaInput, Output, Property, Routing, Selection};
pub use limits::Limits;
pub use modules::{ModuleSource, ModuleSpec};
pub use quantity::{Start, Time};
pub use schema::json_schema;
pub use security::{Mechanism, Oidc, Sasl, SchemaRegistry, Tls};
pub use sketch::{Content, Sketch};
pub use warnings::warnings;

//! Turns a config file, the environment and the flags into one checked `Job`.

mod builtins;
mod case_record;
mod case_step;
mod cases;
mod deserialize;
mod ends;
mod environment;
mod file;
mod files;
mod findings;
mod folder;
mod format_flags;
mod invocation;
mod job;
mod limits;
mod modules;
mod node;
mod operating;
mod outputs;
mod quantity;
mod reference;
mod resolve;
mod schema;
mod security;
mod tables;
mod text_file;
mod warnings;
mod yaml;

pub use case_record::{CaseRecord, CaseSchema, Content, IdPlace};
pub use case_step::Step;
pub use cases::{Case, Expectation, read_cases};
pub use file::{Compression, DataPath, Format, OutOfRange};
pub use folder::job_files;
pub use format_flags::FormatFlags;
pub use invocation::{Invocation, ModuleFlag};
pub use job::{Connection, End, Input, Job, KafkaInput, KafkaOutput, Output, Property};
pub use limits::Limits;
pub use modules::{ModuleSource, ModuleSpec};
pub use operating::{Admin, Otlp};
pub use quantity::{Start, Time, now};
pub use reference::{Reference, digest_of, parse_digest};
pub use schema::json_schema;
pub use security::{Mechanism, Oidc, Sasl, SchemaRegistry, Secret, Tls};
pub use tables::{TableSource, TableSpec};
pub use warnings::warnings;

/// For the fuzzer, which tries the expansion of variables by itself.
#[doc(hidden)]
pub mod parsing {
    pub use crate::environment::Environment;
    pub use crate::findings::Findings;
    pub use crate::node::{Node, Value};
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

//! The router is a program and not a library, so its parsers are compiled in from their sources.
#![allow(dead_code, unused_imports)]

#[path = "../../runtime/src/config"]
mod config {
    pub mod environment;
    pub mod findings;
    mod limits;
    pub mod node;
    mod quantity;

    pub use limits::Limits;

    #[derive(Clone, Copy)]
    pub enum Format {
        Lines,
        Records,
    }
}
#[path = "../../runtime/src/flow/mod.rs"]
mod flow;
#[path = "../../runtime/src/problem.rs"]
mod problem;
mod properties;
#[path = "../../runtime/src/stdio"]
mod stdio {
    pub mod reader;
    pub mod records;
}

pub use properties::TARGETS;

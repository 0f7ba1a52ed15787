//! Write wasm-router modules in Rust.
//!
//! A module is one function, or one [`Module`], and one call of [`export!`]:
//!
//! ```
//! use wasm_router_sdk::{Record, Result, Verdict};
//!
//! fn route(record: &Record) -> Result<Verdict> {
//!     Ok(match record.field("marketid")?.as_str() {
//!         Some("nyse") => Verdict::Keep,
//!         _ => Verdict::Discard,
//!     })
//! }
//!
//! wasm_router_sdk::export!(route);
//!
//! // It is plain Rust, so `cargo test` can call it.
//! assert_eq!(route(&Record::new(r#"{"marketid":"lse"}"#))?, Verdict::Discard);
//! # Result::<()>::Ok(())
//! ```
//!
//! Give the crate `crate-type = ["cdylib"]`, and build it with
//! `cargo build --release --target wasm32-unknown-unknown`.

mod answers;
mod batch;
mod call;
#[cfg(feature = "codecs")]
pub mod codec;
#[cfg(target_arch = "wasm32")]
mod component;
mod config;
mod export;
mod field;
pub mod host;
mod malformed;
mod module;
mod record;
mod scan;
pub mod schemas;
pub mod state;
pub mod tables;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod verdict;

pub use anyhow::{Context, Error, Result, anyhow, bail, ensure};
pub use batch::Records;
pub use config::Config;
pub use field::Field;
pub use module::{Acknowledgement, Module, Position};
pub use record::{Header, Record};
pub use verdict::{Edit, Edits, Verdict};

/// What the macros expand to, and what the built-in modules share. It can change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::batch::Batch;
    pub use crate::call::record as record_index;
    #[cfg(target_arch = "wasm32")]
    pub use crate::component::{Component, bindings};
    pub use crate::export::{Entry, Function, Start, from_module, hook};
    pub use crate::malformed::{ONE_ARRAY, is_no_break_space};
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}

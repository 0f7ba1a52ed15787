//! One of two versions of a module, which say in a header that they saw a record.
#![cfg(target_arch = "wasm32")]

use wasm_router_sdk::{Edits, Record, Result, Verdict};

fn route(_: &Record) -> Result<Verdict> {
    Ok(Edits::new().add_header("version", "b").into())
}

wasm_router_sdk::export!(route);

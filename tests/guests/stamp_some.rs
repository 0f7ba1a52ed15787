//! Says in a header that it saw a record of the first three partitions, and leaves the others as they are.
#![cfg(target_arch = "wasm32")]

use wasm_router_sdk::{Edits, Record, Result, Verdict};

fn route(record: &Record) -> Result<Verdict> {
    Ok(if record.partition() < 3 { Edits::new().add_header("stamp", "").into() } else { Verdict::Keep })
}

wasm_router_sdk::export!(route);

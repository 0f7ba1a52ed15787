//! Speaks the contract, but exports no hook.
#![cfg(target_arch = "wasm32")]

use exports::router::guest::lifecycle::{Failure, Guest};

wit_bindgen::generate!({
    path: "../../wit",
    inline: "package test:guest; world idle { export router:guest/lifecycle@1.1.0; }",
    world: "test:guest/idle",
    generate_all,
});

struct Idle;

impl Guest for Idle {
    fn configure(_: String) -> Result<(), Failure> {
        Ok(())
    }

    fn close() {}
}

export!(Idle);

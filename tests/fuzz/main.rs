//! libFuzzer's entry. `FUZZ_TARGET` names the parser; `scripts/fuzz` runs it.
#![no_main]

use std::sync::LazyLock;

use wasm_router_fuzz::TARGETS;

static CHECK: LazyLock<fn(&[u8]) -> bool> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a parser");
    let target = TARGETS.iter().find(|target| target.name == name).expect("a known parser");
    std::fs::write("seed", target.seed).expect("the seed is written");
    target.check
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&CHECK); }, |input: &[u8]| {
    CHECK(input);
});

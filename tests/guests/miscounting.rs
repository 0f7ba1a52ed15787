//! Breaks the rules of `batching`: the value `few` makes it leave out a choice, and `far` makes one point nowhere.
#![cfg(target_arch = "wasm32")]

use exports::router::guest::batching::{Batch, Decisions, Guest, Hook, Verdict};

wit_bindgen::generate!({
    path: "../../wit",
    inline: "package test:guest; world batches { export router:guest/batching@1.1.0; }",
    world: "test:guest/batches",
    generate_all,
});

struct Miscounting;

impl Guest for Miscounting {
    fn hooks() -> Vec<Hook> {
        vec![Hook::Route]
    }

    fn process(_: Hook, batch: Batch) -> Decisions {
        let holds = |word: &[u8]| batch.data.windows(word.len()).any(|window| window == word);
        let choices = vec![u32::from(holds(b"far")); batch.count as usize - usize::from(holds(b"few"))];
        Decisions { outcomes: vec![Ok(Verdict::Keep)], choices }
    }
}

export!(Miscounting);

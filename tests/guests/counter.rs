//! Counts the records of each partition in its state, and says the count in a header.
//!
//! A record's `do` header has it misbehave after it has counted, unless the config's `obeys` is false.
#![cfg(target_arch = "wasm32")]

use wasm_router_sdk::{Config, Edits, Module, Record, Result, Verdict, bail, state};

#[derive(serde::Deserialize)]
#[serde(default)]
struct Counter {
    obeys: bool,
    step: u64,
}

impl Default for Counter {
    fn default() -> Self {
        Self { obeys: true, step: 1 }
    }
}

wasm_router_sdk::export!(
    impl Module for Counter {
        fn configure(config: &Config) -> Result<Self> {
            state::declare();
            config.parse()
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let count = state::get("count").map_or(Ok(0), |count| String::from_utf8_lossy(&count).parse::<u64>())?;
            let count = (count + self.step).to_string();
            state::put("count", count.as_str());
            let counted = Edits::new().add_header("count", count);
            Ok(match record.header_text("do")?.filter(|_| self.obeys) {
                Some("trap") => panic!("as asked"),
                Some("fail") => bail!("as asked"),
                Some("invalid") => counted.partition(-1).into(),
                Some("multiply") => Verdict::emit(vec![counted; 10_001]),
                Some("oversize") => {
                    state::put("large", vec![0; 512 << 10]);
                    counted.into()
                }
                Some("dead-letter") => Verdict::dead_letter("as asked"),
                _ => counted.into(),
            })
        }
    }
);

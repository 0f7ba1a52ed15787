//! Sends each record to one of `count` topics, whose names are `prefix` and a number.

use wasm_router_sdk::{Config, Module, Record, Result, Verdict};

struct Spread(Vec<String>);

#[derive(serde::Deserialize)]
struct Settings {
    prefix: String,
    count: usize,
}

wasm_router_sdk::export!(
    impl Module for Spread {
        fn configure(config: &Config) -> Result<Self> {
            let Settings { prefix, count } = config.parse()?;
            Ok(Self((0..count).map(|number| format!("{prefix}{number}")).collect()))
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            Ok(Verdict::forward(&self.0[record.offset() as usize % self.0.len()]))
        }
    }
);

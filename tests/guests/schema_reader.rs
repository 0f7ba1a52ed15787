//! Needs a subject's latest schema before it can start, and gives each record its id.

use wasm_router_sdk::{Config, Edits, Module, Record, Result, Verdict, schemas};

struct SchemaReader(i32);

wasm_router_sdk::export!(
    impl Module for SchemaReader {
        fn configure(config: &Config) -> Result<Self> {
            let config: serde_json::Value = config.parse()?;
            Ok(Self(schemas::latest(config["subject"].as_str().unwrap_or_default())?.id))
        }

        fn route(&mut self, _: &Record) -> Result<Verdict> {
            Ok(Edits::new().set_header("schema", self.0.to_string()).into())
        }
    }
);

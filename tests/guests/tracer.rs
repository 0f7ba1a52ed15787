//! Uses every hook, and leaves a trace of each: a header on the record, and a log line.
#![cfg(target_arch = "wasm32")]

use wasm_router_sdk::{Acknowledgement, Config, Edits, Module, Position, Record, Result, Verdict, host, info};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Tracer {
    name: String,
    /// How many copies `route` makes.
    copies: Option<usize>,
    declare: Option<String>,
    /// Leaves out the log lines for records.
    #[serde(default)]
    quiet: bool,
    #[serde(skip)]
    sent: usize,
    #[serde(skip)]
    acknowledged: usize,
}

impl Tracer {
    fn trace(&self, hook: &str, record: &Record) -> Edits {
        if !self.quiet {
            info!("trace {} {hook} {}", self.name, record.offset());
        }
        Edits::new().add_header("trace", format!("{} {hook}", self.name))
    }
}

wasm_router_sdk::export!(
    impl Module for Tracer {
        fn configure(config: &Config) -> Result<Self> {
            let tracer: Self = config.parse()?;
            tracer.declare.iter().for_each(|topic| host::declare_topic(topic));
            info!("trace {} configure", tracer.name);
            Ok(tracer)
        }

        fn on_consume(&mut self, record: &Record) -> Result<Verdict> {
            Ok(self.trace("on-consume", record).into())
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            Ok(Verdict::emit(vec![self.trace("route", record); self.copies.unwrap_or(1)]))
        }

        fn on_send(&mut self, record: &Record) -> Result<Verdict> {
            self.sent += 1;
            Ok(self.trace("on-send", record).into())
        }

        fn on_acknowledgement(&mut self, acknowledgements: &[Acknowledgement]) {
            self.acknowledged += acknowledgements.len();
            for Acknowledgement { source, topic, partition, offset, value_size, error, .. } in acknowledgements {
                host::count("acknowledged", &[("failed", if error.is_some() { "yes" } else { "no" })], 1);
                if !self.quiet {
                    info!("trace {} on-acknowledgement {} {topic} {partition:?} {offset:?} {value_size:?}", self.name, source.offset);
                }
            }
        }

        fn on_commit(&mut self, offsets: &[Position]) {
            offsets.iter().filter(|_| !self.quiet).for_each(|next| info!("trace {} on-commit {}", self.name, next.offset));
        }

        fn close(&mut self) {
            info!("trace {} close sent={} acknowledged={}", self.name, self.sent, self.acknowledged);
        }
    }
);

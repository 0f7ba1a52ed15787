//! The programs that the benchmark compares. Each keeps the NYSE trades.

use std::env;
use std::path::Path;

use wasm_router_tests::{Record, Router};

#[derive(Clone, Copy, PartialEq)]
pub enum Contestant {
    BareLoop,
    TunedLoop,
    Filter,
    OtherBuild(&'static Path),
    Where,
    WhereTwoFields,
    ExactlyOnce,
    Rewriting,
    Chain,
    Streams,
    StreamsExactlyOnce,
}

impl Contestant {
    pub fn name(self) -> &'static str {
        match self {
            Self::BareLoop => "Bare librdkafka loop",
            Self::TunedLoop => "Bare loop, tuned as the router is",
            Self::Filter => "Router, example filter",
            Self::OtherBuild(_) => "Other build, example filter",
            Self::Where => "Router, `--where`",
            Self::WhereTwoFields => "Router, `--where` on two fields",
            Self::ExactlyOnce => "Router, `--exactly-once`",
            Self::Rewriting => "Router, filter and `builtin:map` rewriting",
            Self::Chain => "Router, chain of three modules",
            Self::Streams => "Kafka Streams",
            Self::StreamsExactlyOnce => "Kafka Streams, `exactly_once_v2`",
        }
    }

    pub fn is_streams(self) -> bool {
        matches!(self, Self::Streams | Self::StreamsExactlyOnce)
    }

    /// Its group has the name of `to`. It runs until it is stopped.
    pub fn command(self, brokers: &str, from: &str, to: &str) -> Router {
        let router =
            |flags| Router::new(&format!("run --brokers {brokers} --from {from} --to {to} --group {to} {flags}"));
        let streams = |settings| {
            let folder = env::var("STREAMS").expect("scripts/bench sets STREAMS");
            let java = Router::new("-Xmx512m -XX:+UseParallelGC -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp");
            let java = java.program(Path::new("java")).arg(&format!("{folder}:{folder}/*"));
            java.with(&format!("Filter {brokers} {from} {to} {settings}"))
        };
        let bench = env::current_exe().expect("its own path");
        match self {
            Self::BareLoop => Router::new(&format!("bare-loop {brokers} {from} {to}")).program(&bench),
            Self::TunedLoop => {
                Router::new(&format!("{brokers} {from} {to}")).program(&bench.with_file_name("tuned-loop"))
            }
            Self::Filter => router("--module @filter"),
            Self::OtherBuild(program) => router("--module @filter").program(program),
            Self::Where => router("--where value.marketid=='nyse'"),
            Self::WhereTwoFields => router("--where value.quantity>=0&&value.marketid=='nyse'"),
            Self::ExactlyOnce => router("--module @filter --exactly-once"),
            Self::Rewriting => router("--module @filter --module builtin:map --set set.settlement=value.side"),
            Self::Chain => router("--module builtin:ttl --module @filter --module @stamp_a"),
            Self::Streams => streams(""),
            Self::StreamsExactlyOnce => streams("processing.guarantee=exactly_once_v2"),
        }
    }

    /// What it must make of a trade that it keeps.
    pub fn expected(self, mut trade: Record) -> Record {
        match self {
            Self::Chain => return trade.header("version", "a"),
            Self::Rewriting => {
                let side = if trade.text().contains(r#""side":"buy""#) { "buy" } else { "sell" };
                trade.value = Some(trade.text().replace("regular-way-t1", side).into());
            }
            _ => {}
        }
        trade
    }
}

//! The programs that the benchmark compares, and the jobs that they are given.

use std::env;
use std::path::Path;

use wasm_router_tests::{Record, Router, last_release};

use crate::encodings::{self, Encoding};
use crate::trades::is_nyse;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Job {
    /// Keeps the NYSE trades, as the next five do.
    Filter,
    Where,
    WhereEncoded(Encoding),
    WhereTwoFields,
    Rewriting,
    Chain,
    /// Keeps every trade, as the next two do.
    ByHeader,
    Copy,
    /// Spreads the trades over this many topics.
    FanOut(usize),
}

impl Job {
    fn name(self) -> String {
        match self {
            Self::Filter => "example filter".to_owned(),
            Self::Where => "`--where`".to_owned(),
            Self::WhereEncoded(encoding) => format!("`--where` on {encoding:?}"),
            Self::WhereTwoFields => "`--where` on two fields".to_owned(),
            Self::Rewriting => "filter and `builtin:map`".to_owned(),
            Self::Chain => "chain of three modules".to_owned(),
            Self::ByHeader => "keeping all by a header".to_owned(),
            Self::Copy => "plain copy".to_owned(),
            Self::FanOut(topics) => format!("to {topics} topics"),
        }
    }

    /// Adds its modules to a router.
    pub fn give_to(self, router: &Router, to: &str) -> Router {
        match self {
            Self::Filter => router.with("--module @filter"),
            Self::Where => router.with("--where value.marketid=='nyse'"),
            Self::WhereEncoded(_) => Self::Where
                .give_to(router, to)
                .with(&format!("--format registry --schema-registry {}", *encodings::REGISTRY)),
            Self::WhereTwoFields => router.with("--where value.quantity>=0&&value.marketid=='nyse'"),
            Self::Rewriting => router.with("--module @filter --module builtin:map --set set.settlement=value.side"),
            Self::Chain => router.with("--module builtin:ttl --module @filter --module @stamp_a"),
            Self::ByHeader => router.with("--where headers.source!='test'"),
            Self::Copy => router.clone(),
            Self::FanOut(topics) => router.with(&format!("--module @spread --set prefix={to}. --set count={topics}")),
        }
    }

    pub fn destinations(self, to: &str) -> Vec<String> {
        match self {
            Self::FanOut(topics) => (0..topics).map(|index| format!("{to}.{index}")).collect(),
            _ => vec![to.to_owned()],
        }
    }

    /// What it must make of a trade.
    pub fn expected(self, number: u64, mut trade: Record) -> Option<Record> {
        match self {
            Self::ByHeader | Self::Copy | Self::FanOut(_) => Some(trade),
            _ if !is_nyse(number) => None,
            Self::Filter | Self::Where | Self::WhereEncoded(_) | Self::WhereTwoFields => Some(trade),
            Self::Chain => Some(trade.header("version", "a")),
            Self::Rewriting => {
                let side = if trade.text().contains(r#""side":"buy""#) { "buy" } else { "sell" };
                trade.value = Some(trade.text().replace("regular-way-t1", side).into());
                Some(trade)
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Contestant {
    Router(Job),
    ExactlyOnce(Job),
    LastRelease(Job),
    BareLoop(Job),
    TunedLoop,
    Streams,
    StreamsExactlyOnce,
}

impl Contestant {
    pub fn name(self) -> String {
        match self {
            Self::Router(job) => format!("Router, {}", job.name()),
            Self::ExactlyOnce(_) => "Router, `--exactly-once`".to_owned(),
            Self::LastRelease(job) => format!("Last release, {}", job.name()),
            Self::BareLoop(_) => "Bare librdkafka loop".to_owned(),
            Self::TunedLoop => "Tuned librdkafka loop".to_owned(),
            Self::Streams => "Kafka Streams".to_owned(),
            Self::StreamsExactlyOnce => "Kafka Streams, `exactly_once_v2`".to_owned(),
        }
    }

    pub fn job(self) -> Job {
        match self {
            Self::Router(job) | Self::ExactlyOnce(job) | Self::LastRelease(job) | Self::BareLoop(job) => job,
            Self::TunedLoop | Self::Streams | Self::StreamsExactlyOnce => Job::Filter,
        }
    }

    pub fn is_streams(self) -> bool {
        matches!(self, Self::Streams | Self::StreamsExactlyOnce)
    }

    /// Compiling a module takes memory once, and is in the table of languages.
    pub fn compile_modules(self) {
        let router = self.job().give_to(&Router::new("run"), "none");
        match self {
            Self::Router(Job::Copy) | Self::LastRelease(Job::Copy) => {}
            Self::Router(_) | Self::ExactlyOnce(_) => drop(router.run().succeeds()),
            Self::LastRelease(_) => drop(router.program(&last_release()).run().succeeds()),
            _ => {}
        }
    }

    /// Its group has the name of `to`. It runs until it is stopped.
    pub fn command(self, brokers: &str, from: &str, to: &str) -> Router {
        let first = &self.job().destinations(to)[0];
        let router = self
            .job()
            .give_to(&Router::new(&format!("run --brokers {brokers} --from {from} --to {first} --group {to}")), to);
        let streams = |settings| {
            let folder = env::var("STREAMS").expect("scripts/bench sets STREAMS");
            let java = Router::new("-Xmx512m -XX:+UseParallelGC -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp");
            let java = java.program(Path::new("java")).arg(&format!("{folder}:{folder}/*"));
            java.with(&format!("Filter {brokers} {from} {to} {settings}"))
        };
        let bench = env::current_exe().expect("its own path");
        match self {
            Self::Router(_) => router,
            Self::ExactlyOnce(_) => router.with("--exactly-once"),
            Self::LastRelease(_) => router.program(&last_release()),
            Self::BareLoop(job) => {
                let flag = if job == Job::Copy { "--keep-all" } else { "" };
                Router::new(&format!("bare-loop {brokers} {from} {to} {flag}")).program(&bench)
            }
            Self::TunedLoop => {
                Router::new(&format!("{brokers} {from} {to}")).program(&bench.with_file_name("tuned-loop"))
            }
            Self::Streams => streams(""),
            Self::StreamsExactlyOnce => streams("processing.guarantee=exactly_once_v2"),
        }
    }
}

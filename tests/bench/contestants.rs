//! The programs that the benchmark compares, and the jobs that they are given.

use std::env;
use std::path::Path;

use serde_json::json;
use wasm_router_tests::{Record, Router, last_release};

use crate::encodings::{self, Encoding};
use crate::trades::{ACCOUNT, PARTITIONS, is_nyse, table_of};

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
    /// Keeps the trades of the accounts that a table says are gold.
    Lookup,
    /// Keeps the first trade of each account, which has this many.
    Dedupe(u64),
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
            Self::Lookup => "lookup".to_owned(),
            Self::Dedupe(_) => "dedupe".to_owned(),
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
            Self::Lookup => router.with("--limit tables=2GiB --where lookup('accounts',value.account).tier=='gold'"),
            Self::Dedupe(_) => {
                router.with("--limit state=2GiB --module builtin:dedupe --set id=value.account --set within=1h")
            }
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
            Self::Lookup => {
                trade.text().split_once(ACCOUNT)?.1[..8].parse::<u64>().ok()?.is_multiple_of(2).then_some(trade)
            }
            Self::Dedupe(repeats) => (number / PARTITIONS as u64).is_multiple_of(repeats).then_some(trade),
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
    StreamsInMemory(Job),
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
            Self::StreamsInMemory(job) => format!("Kafka Streams, {}", job.name()),
        }
    }

    pub fn job(self) -> Job {
        match self {
            Self::Router(job)
            | Self::ExactlyOnce(job)
            | Self::LastRelease(job)
            | Self::BareLoop(job)
            | Self::StreamsInMemory(job) => job,
            Self::TunedLoop | Self::Streams | Self::StreamsExactlyOnce => Job::Filter,
        }
    }

    pub fn is_streams(self) -> bool {
        matches!(self, Self::Streams | Self::StreamsExactlyOnce | Self::StreamsInMemory(_))
    }

    /// Compiling a module takes memory once, and is in the table of languages.
    pub fn compile_modules(self) {
        let router = self.job().give_to(&Router::new("run"), "none");
        match self {
            Self::Router(Job::Copy) | Self::LastRelease(Job::Copy) => {}
            Self::Router(Job::Lookup) => Self::Router(Job::Where).compile_modules(),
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
        let streams = |class, rest: &str| {
            let folder = env::var("STREAMS").expect("scripts/bench sets STREAMS");
            let java = Router::new("-Xmx512m -XX:+UseParallelGC -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp");
            let java = java.program(Path::new("java")).arg(&format!("{folder}:{folder}/*"));
            java.with(&format!("{class} {brokers} {from} {to} {rest}"))
        };
        let bench = env::current_exe().expect("its own path");
        match self {
            Self::Router(Job::Lookup) => {
                router.config(&json!({"tables": {"accounts": {"topic": table_of(from)}}}).to_string())
            }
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
            Self::Streams => streams("Filter", ""),
            Self::StreamsExactlyOnce => streams("Filter", "processing.guarantee=exactly_once_v2"),
            Self::StreamsInMemory(Job::Lookup) => streams("Lookup", ""),
            // So that the instance which restores need not wait long for this one, or for its last commit.
            Self::StreamsInMemory(_) => {
                streams("Dedupe", "session.timeout.ms=6000 heartbeat.interval.ms=1000 commit.interval.ms=5000")
            }
        }
    }
}

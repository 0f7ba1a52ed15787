//! Stands in for the router under `cargo test`. Each thread, and so each test, has its own.
//!
//! ```
//! use wasm_router_sdk::{host, testing};
//!
//! testing::set_now(1_700_000_000_000);
//! host::count("late", &[("market", "nyse")], 2);
//! wasm_router_sdk::warn!("it is {}", host::now());
//!
//! assert_eq!(testing::counter("late", &[("market", "nyse")]), 2);
//! assert_eq!(testing::logs(), [(host::Level::Warn, "it is 1700000000000".to_owned())]);
//! ```

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::host::Level;

#[derive(Default)]
struct Router {
    logs: Vec<(Level, String)>,
    counters: BTreeMap<(String, BTreeMap<String, String>), u64>,
    now: Option<i64>,
    declared: Vec<String>,
    partition_counts: BTreeMap<String, u32>,
    tables: BTreeMap<String, BTreeMap<Vec<u8>, Vec<u8>>>,
}

thread_local! {
    static ROUTER: RefCell<Router> = RefCell::default();
}

/// Everything that was logged.
pub fn logs() -> Vec<(Level, String)> {
    ROUTER.with_borrow(|router| router.logs.clone())
}

/// The total of the counter with exactly these labels.
pub fn counter(name: &str, labels: &[(&str, &str)]) -> u64 {
    let labels = labels.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    ROUTER.with_borrow(|router| router.counters.get(&(name.to_owned(), labels)).copied().unwrap_or(0))
}

pub fn declared_topics() -> Vec<String> {
    ROUTER.with_borrow(|router| router.declared.clone())
}

/// Stops the clock at these milliseconds since the Unix epoch.
pub fn set_now(milliseconds: i64) {
    ROUTER.with_borrow_mut(|router| router.now = Some(milliseconds));
}

pub fn set_partition_count(topic: &str, count: u32) {
    ROUTER.with_borrow_mut(|router| router.partition_counts.insert(topic.to_owned(), count));
}

/// Gives a table these keys and values, in place of any that it had. Its format is JSON.
pub fn set_table(table: &str, entries: impl IntoIterator<Item = (impl Into<Vec<u8>>, impl Into<Vec<u8>>)>) {
    let entries = entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    ROUTER.with_borrow_mut(|router| router.tables.insert(table.to_owned(), entries));
    crate::call::begin_batch();
}

pub(crate) mod stand_in {
    use std::time::UNIX_EPOCH;

    use super::{Level, ROUTER};
    use crate::{Context, Result};

    pub fn log(level: Level, text: &str) {
        eprintln!("{level:?}: {text}");
        ROUTER.with_borrow_mut(|router| router.logs.push((level, text.to_owned())));
    }

    pub fn count(name: &str, labels: &[(String, String)], amount: u64) {
        let series = (name.to_owned(), labels.iter().cloned().collect());
        ROUTER.with_borrow_mut(|router| *router.counters.entry(series).or_default() += amount);
    }

    pub fn is_explaining() -> bool {
        false
    }

    pub fn explain(_: &str) {}

    pub fn now() -> i64 {
        let real = || UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        ROUTER.with_borrow(|router| router.now).unwrap_or_else(real)
    }

    pub fn declare_topic(topic: &str) {
        ROUTER.with_borrow_mut(|router| router.declared.push(topic.to_owned()));
    }

    pub fn partition_count(topic: &str) -> Result<u32> {
        let count = ROUTER.with_borrow(|router| router.partition_counts.get(topic).copied());
        count.with_context(|| format!("there is no topic {topic:?}; call `testing::set_partition_count` first"))
    }

    pub fn table_settings(table: &str) -> Result<String> {
        lookup(table, b"").map(|_| r#"{"format":"json"}"#.to_owned())
    }

    pub fn lookup(table: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let value = ROUTER.with_borrow(|router| Some(router.tables.get(table)?.get(key).cloned()));
        value.with_context(|| format!("there is no table {table:?}; call `testing::set_table` first"))
    }

    /// The contract lets an answer end early.
    pub fn lookup_many(table: &str, _: &[u8]) -> Result<Vec<u8>> {
        table_settings(table).map(|_| Vec::new())
    }

    pub fn declare() {}

    pub fn times() -> Vec<i64> {
        vec![now()]
    }

    /// No batch ever ends, so the SDK itself has all that was written.
    pub fn get_many(_: &[u8]) -> Vec<u8> {
        Vec::new()
    }

    pub fn write_many(_: &[u8]) {}
}

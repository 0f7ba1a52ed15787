//! What the router offers to a module. Under `cargo test`, the `testing` module stands in for it.

use std::sync::LazyLock;

use crate::Result;
#[cfg(not(target_arch = "wasm32"))]
use crate::testing::stand_in as router;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Writes a line to the router's log, within `limits.log_rate`. See also [`info!`](crate::info).
pub fn log(level: Level, text: &str) {
    router::log(level, text);
}

/// Reports, from `configure`, a part of the config that cannot work but need not keep the module from starting.
///
/// `router lint` and `router test` refuse it, and `router run` warns. Write it as a [`Config`](crate::Config) error.
pub fn report_mistake(text: &str) {
    router::log(Level::Error, &format!("mistake: {text}"));
}

/// Whether `router explain` is running the module.
#[inline]
pub fn is_explaining() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(router::is_explaining);
    *ANSWER
}

/// Adds a line to what `router explain` shows for this record. See also [`explain!`](crate::explain).
pub fn explain(text: &str) {
    if is_explaining() {
        router::explain(text);
    }
}

/// Adds to a counter that is published with the router's metrics, as `router_guest_NAME_total`.
pub fn count(name: &str, labels: &[(&str, &str)], amount: u64) {
    let labels: Vec<_> = labels.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    router::count(name, &labels, amount);
}

/// Milliseconds since the Unix epoch. `SystemTime::now` panics on `wasm32-unknown-unknown`.
pub fn now() -> i64 {
    router::now()
}

/// Names a topic that the module will send to. From `configure`, it lets the router check it at start.
pub fn declare_topic(topic: &str) {
    router::declare_topic(topic);
}

/// How many partitions a destination topic has.
pub fn partition_count(topic: &str) -> Result<u32> {
    router::partition_count(topic)
}

#[cfg(target_arch = "wasm32")]
mod router {
    use super::Level;
    use crate::component::bindings::router::guest::host;
    pub use crate::component::bindings::router::guest::host::{count, declare_topic, explain, is_explaining, now};
    use crate::{Error, Result};

    pub fn log(level: Level, text: &str) {
        let level = match level {
            Level::Debug => host::Level::Debug,
            Level::Info => host::Level::Info,
            Level::Warn => host::Level::Warn,
            Level::Error => host::Level::Error,
        };
        host::log(level, text);
    }

    pub fn partition_count(topic: &str) -> Result<u32> {
        host::partition_count(topic).map_err(|failure| Error::msg(failure.message))
    }
}

/// Says why a hook decides as it does, with the arguments of `format!`. They are evaluated only under `router explain`.
#[macro_export]
macro_rules! explain {
    ($($argument:tt)+) => {
        if $crate::host::is_explaining() {
            $crate::host::explain(&::std::format!($($argument)+));
        }
    };
}

/// Logs at the debug level, with the arguments of `format!`.
#[macro_export]
macro_rules! debug {
    ($($argument:tt)+) => { $crate::host::log($crate::host::Level::Debug, &::std::format!($($argument)+)) };
}

/// Logs at the info level, with the arguments of `format!`.
#[macro_export]
macro_rules! info {
    ($($argument:tt)+) => { $crate::host::log($crate::host::Level::Info, &::std::format!($($argument)+)) };
}

/// Logs a warning, with the arguments of `format!`.
#[macro_export]
macro_rules! warn {
    ($($argument:tt)+) => { $crate::host::log($crate::host::Level::Warn, &::std::format!($($argument)+)) };
}

/// Logs an error, with the arguments of `format!`.
#[macro_export]
macro_rules! error {
    ($($argument:tt)+) => { $crate::host::log($crate::host::Level::Error, &::std::format!($($argument)+)) };
}

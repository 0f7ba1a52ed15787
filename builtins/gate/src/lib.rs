//! What the built-in modules share that let records pass or set them aside.

mod fate;
mod ids;

use std::time::Duration;

pub use fate::Fate;
pub use ids::Ids;
pub use wasm_router_expression::Values;
use wasm_router_sdk::{Context, Result, ensure};

/// `key` is where the text stands in the config.
pub fn period(key: &str, text: &str) -> Result<Duration> {
    ensure!(
        !text.trim_end().ends_with('M'),
        "{key}: `M` could be minutes or months\nhelp: write `m` for minutes, or use `d` for days"
    );
    let period = humantime::parse_duration(text).ok().filter(|period| period.as_millis() > 0);
    period.with_context(|| {
        format!("{key}: this is not a duration of 1ms or more\nhelp: write it like `30s`, `1h` or `7d`")
    })
}

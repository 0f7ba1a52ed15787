//! `builtin:ttl`: takes out the records whose time to live is past, before any module routes them.

use serde::Deserialize;
use wasm_router_sdk::__private::is_no_break_space;
use wasm_router_sdk::{Config, Context, Module, Record, Result, Verdict, ensure, explain, host};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Ttl {
    header: String,
    unit: Unit,
    default: Option<f64>,
    expired: Expired,
}

#[derive(Deserialize)]
enum Unit {
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "ms")]
    Milliseconds,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Expired {
    DeadLetter,
    Discard,
}

impl Default for Ttl {
    fn default() -> Self {
        Self { header: "ttl".to_owned(), unit: Unit::Seconds, default: None, expired: Expired::DeadLetter }
    }
}

fn decimal(bytes: &[u8]) -> Option<f64> {
    let text = str::from_utf8(bytes).ok()?.trim();
    text.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit()).then(|| text.parse().ok())?
}

wasm_router_sdk::export!(
    impl Module for Ttl {
        fn configure(config: &Config) -> Result<Self> {
            let ttl: Self = config.parse()?;
            let is_valid = ttl.default.is_none_or(|default| default >= 0.0);
            ensure!(is_valid, "default: it is negative\nhelp: leave it out for records that do not expire");
            Ok(ttl)
        }

        fn on_consume(&mut self, record: &Record) -> Result<Verdict> {
            let name = &self.header;
            let given = record.headers().filter(|header| header.name == name).last().map(|header| {
                header.value.and_then(decimal).with_context(|| {
                    let has_space = String::from_utf8_lossy(header.value.unwrap_or_default()).contains(is_no_break_space);
                    let cause = if has_space { "; it holds a no-break space" } else { "" };
                    format!("the header {name:?} is not a decimal number{cause}")
                })
            });
            let Some(ttl) = given.transpose()?.or(self.default) else { return Ok(Verdict::Keep) };
            let written = record.timestamp().context("the record has a time to live, but no timestamp")?;
            let milliseconds = match self.unit {
                Unit::Seconds => (ttl * 1000.0).round(),
                Unit::Milliseconds => ttl,
            };
            let late = host::now().saturating_sub(written.saturating_add(milliseconds as i64));
            Ok(match self.expired {
                _ if late <= 0 => Verdict::Keep,
                Expired::Discard => {
                    explain!("it expired {late} ms ago");
                    Verdict::Discard
                }
                Expired::DeadLetter => Verdict::dead_letter(format!("it expired {late} ms ago")),
            })
        }
    }
);

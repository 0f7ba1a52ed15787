//! Durations and times, as a config writes them.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use router_core::Now;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Period(pub Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let allowed = Duration::from_millis(1)..=Duration::from_hours(24);
        match text.parse::<SignedDuration>().map(Duration::try_from) {
            Ok(Ok(duration)) if allowed.contains(&duration) => Ok(Self(duration)),
            _ => Err(format!("`{text}` is not a duration between 1ms and 24h; write it like `250ms` or `30s`")),
        }
    }
}

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Self(Timestamp::now().as_millisecond())
    }
}

/// The time, as the core is told it.
pub fn now() -> Now {
    Now { instant: Instant::now(), unix_ms: Time::now().0 }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX).fmt(f)
    }
}

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // To Kafka, negative times mean "earliest" and "latest".
        let time = text.parse::<Timestamp>().map(|time| Self(time.as_millisecond().max(0)));
        time.map_err(|_| format!("`{text}` is not an RFC 3339 time; write it like `2026-01-31T09:30:00Z`"))
    }
}

/// Where a partition with no stored offset begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum Start {
    #[default]
    Earliest,
    Latest,
    At(Time),
}

impl TryFrom<String> for Start {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => text.parse().map(Self::At).map_err(|error| format!("{error}, or use `earliest` or `latest`")),
        }
    }
}

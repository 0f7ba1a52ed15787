//! Writes the dates and times that Debezium stores as numbers in ISO 8601.

use jiff::SignedDuration;
use jiff::civil::date;
use wasm_router_sdk::codec::{Number, NumberKind, TimeUnit};

const SECOND: i128 = 1_000_000_000;

/// `None` for a number that is no time. A timestamp has no zone, and Debezium counts it as UTC.
pub fn iso(number: &Number<'_>) -> Option<String> {
    match number.kind() {
        NumberKind::Timestamp { unit, .. } => Some(point(number.as_i64()?, unit)),
        NumberKind::TimeOfDay(unit) => Some(time_of_day(i128::from(number.as_i64()?) * unit.nanoseconds())),
        _ => None,
    }
}

/// PostgreSQL's infinities are numbers far outside the years -9999 to 9999.
fn point(count: i64, unit: TimeUnit) -> String {
    let since_1970 = SignedDuration::try_from_nanos_i128(i128::from(count) * unit.nanoseconds());
    match since_1970.and_then(|since| date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since).ok()) {
        Some(time) if unit == TimeUnit::Days => time.date().to_string(),
        Some(time) => format!("{time}Z"),
        None if count < 0 => "-infinity".to_owned(),
        None => "infinity".to_owned(),
    }
}

/// MySQL's can be negative, or longer than a day.
fn time_of_day(nanoseconds: i128) -> String {
    let (sign, seconds) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.abs() / SECOND);
    let fraction = format!(".{:09}", nanoseconds.abs() % SECOND);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

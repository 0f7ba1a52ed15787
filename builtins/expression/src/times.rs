//! The clock, and times as text in `strftime`'s notation.

use std::fmt::Write;

use cel::common::types::{CelTimestamp, DYN_TYPE, STRING_TYPE};
use cel::common::value::CowVal;
use cel::{Env, ExecutionError};
use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{DateTime, FixedOffset, Utc};
use wasm_router_sdk::codec::Data;
use wasm_router_sdk::host;

use crate::functions::{Answer, Arguments, answer, data, text};

pub fn add(env: &mut Env) -> Result<(), cel::DeclarationError> {
    env.add_overload("now", "now", Vec::new(), |_| {
        Ok(CowVal::owned(CelTimestamp::from(
            DateTime::from_timestamp_millis(host::now()).unwrap_or_default().fixed_offset(),
        )))
    })?;
    env.add_overload("format_time", "format_time", vec![DYN_TYPE, STRING_TYPE], format_time)?;
    env.add_overload("parse_time", "parse_time", vec![STRING_TYPE, STRING_TYPE], parse_time)
}

pub fn from_nanoseconds(nanoseconds: i128) -> Option<DateTime<Utc>> {
    const SECOND: i128 = 1_000_000_000;
    DateTime::from_timestamp(nanoseconds.div_euclid(SECOND).try_into().ok()?, nanoseconds.rem_euclid(SECOND) as u32)
}

fn format_time<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let refuse = |why| ExecutionError::function_error("format_time", why);
    let given = data("format_time", arguments[0].as_ref())?;
    let time = match (given.plain(), given.nanoseconds_since_1970()) {
        (Data::Null, _) => return Ok(arguments.remove(0)),
        (_, Some(nanoseconds)) => from_nanoseconds(nanoseconds),
        (Data::Number(number), _) => number.as_i64().and_then(DateTime::from_timestamp_millis),
        (Data::Text(text), _) => DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc()),
        _ => None,
    };
    let time = time.ok_or_else(|| refuse("it needs a time, whole milliseconds, or text in RFC 3339"))?;
    let mut written = String::new();
    write!(written, "{}", time.format(text(&arguments, 1))).map_err(|_| refuse("its format has an unknown `%`"))?;
    answer(written)
}

fn parse_time<'b, 'v>(arguments: Arguments<'b, 'v>) -> Answer<'b, 'v> {
    let time = read(text(&arguments, 0), text(&arguments, 1));
    Ok(CowVal::owned(CelTimestamp::from(time.map_err(|error| ExecutionError::function_error("parse_time", error))?)))
}

/// What the format leaves out is UTC, and the start of the day or of the hour.
fn read(text: &str, format: &str) -> chrono::ParseResult<DateTime<FixedOffset>> {
    let mut parsed = Parsed::new();
    parse(&mut parsed, text, StrftimeItems::new(format))?;
    if parsed.offset().is_none() {
        parsed.set_offset(0)?;
    }
    if parsed.timestamp().is_none() && parsed.hour_mod_12().is_none() {
        parsed.set_hour(0)?;
    }
    if parsed.timestamp().is_none() && parsed.minute().is_none() {
        parsed.set_minute(0)?;
    }
    parsed.to_datetime()
}

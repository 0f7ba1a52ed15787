//! Reads and writes a record's time as Fluentd's `time_format` does, to the millisecond.

use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use wasm_router_sdk::codec::{Codec, Data, Format};
use wasm_router_sdk::{Context, Error, Result, anyhow, host};

/// Without a pattern, times are seconds since the Unix epoch, and RFC 3339 is read too.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeFormat(Option<String>);

const ISO_8601: &str = "%iso8601";
/// Stands for Ruby's `%Q`, milliseconds since 1970, which jiff has no directive for.
const MILLISECONDS: &str = "\0";

/// Ruby's directives that jiff lacks, or gives another meaning.
const TRANSLATIONS: [(&str, &str); 10] = [
    ("%s%L", MILLISECONDS),
    ("%L", "%3f"),
    ("%N", "%9f"),
    ("%Q", MILLISECONDS),
    ("%c", "%a %b %e %T %Y"),
    ("%+", "%a %b %e %T %Z %Y"),
    ("%r", "%I:%M:%S %p"),
    ("%v", "%e-%^b-%Y"),
    ("%x", "%D"),
    ("%X", "%T"),
];

impl TryFrom<String> for TimeFormat {
    type Error = Error;

    fn try_from(pattern: String) -> Result<Self> {
        let translate =
            |part: &str| TRANSLATIONS.iter().fold(part.to_owned(), |part, (ruby, jiff)| part.replace(ruby, jiff));
        let format = Self(Some(pattern.split("%%").map(translate).collect::<Vec<_>>().join("%%")));
        match format.write(0) {
            Ok(_) if pattern.contains('%') => Ok(format),
            _ => Err(anyhow!(
                "this is not a strftime pattern\nhelp: write it as in `%Y-%m-%dT%H:%M:%S.%L%z`, or `{ISO_8601}`"
            )),
        }
    }
}

impl TimeFormat {
    pub fn write(&self, milliseconds: i64) -> Result<Data<'static>> {
        let pattern = match self.0.as_deref() {
            Some(ISO_8601) => "%FT%T.%3fZ".to_owned(),
            Some(pattern) => pattern.replace(MILLISECONDS, &milliseconds.to_string()),
            None => {
                let (sign, size) = (if milliseconds < 0 { "-" } else { "" }, milliseconds.unsigned_abs());
                let seconds = format!("{sign}{}.{:03}", size / 1000, size % 1000);
                return Ok(Codec::new(Format::Json).decode(seconds.as_bytes())?.data.into_owned());
            }
        };
        Ok(strtime::format(pattern, &Timestamp::from_millisecond(milliseconds)?.to_zoned_datetime(TimeZone::UTC))?
            .into())
    }

    /// The libraries' errors quote the text, so they are not passed on.
    pub fn read(&self, data: &Data<'_>) -> Result<i64> {
        if let Some(milliseconds) = data.milliseconds_since_1970() {
            return Ok(milliseconds);
        }
        let bytes = data.to_bytes();
        let time = str::from_utf8(&bytes).ok().and_then(|text| match self.0.as_deref() {
            Some(ISO_8601) => text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse().ok()?).ok()),
            Some(pattern) if let Some(around) = pattern.split_once(MILLISECONDS) => from_milliseconds(around, text),
            Some(pattern) => by_pattern(pattern, text),
            None => text.parse().ok().or_else(|| from_seconds(text)),
        });
        time.map(Timestamp::as_millisecond).context(match self.0 {
            Some(_) => "it does not fit `time_format`",
            None => "it is neither seconds since 1970 nor RFC 3339; set `time_format`",
        })
    }
}

/// The count alone gives the time, so the patterns before and after it only have to fit.
fn from_milliseconds((before, after): (&str, &str), text: &str) -> Option<Timestamp> {
    let text = text.get(BrokenDownTime::parse_prefix(before, text).ok()?.1..)?;
    let rest = text.strip_prefix('-').unwrap_or(text).trim_start_matches(|digit: char| digit.is_ascii_digit());
    BrokenDownTime::parse(after, rest).ok()?;
    Timestamp::from_millisecond(text[..text.len() - rest.len()].parse().ok()?).ok()
}

fn from_seconds(text: &str) -> Option<Timestamp> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| seconds.is_finite())?;
    // To the microsecond first, because the nearest double may lie just under the millisecond.
    Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok()
}

/// A time without an offset is in UTC, and one without a year is in the year that makes it nearest to now.
fn by_pattern(pattern: &str, text: &str) -> Option<Timestamp> {
    // Ruby takes any of these spellings for any of its directives for a zone.
    let spelt = |zone| pattern.replace("%:z", "%z").replace("%Z", "%z").replace("%z", zone);
    let mut parsed = ["%z", "%:z", "%:::z", "Z", "UTC", "GMT"]
        .into_iter()
        .find_map(|zone| BrokenDownTime::parse(spelt(zone), text).ok())?;
    if let Some(seconds) = parsed.timestamp() {
        let fraction = SignedDuration::from_nanos(parsed.subsec_nanosecond().unwrap_or(0).into());
        return seconds.checked_add(if seconds.as_second() < 0 { -fraction } else { fraction }).ok();
    }
    if let Ok(time) = parsed.to_timestamp() {
        return Some(time);
    }
    let now = Timestamp::from_millisecond(host::now()).ok()?;
    let this_year = Offset::UTC.to_datetime(now).year();
    let years = parsed.year().map_or(this_year - 1..=this_year + 1, |year| year..=year);
    let times = years.filter_map(|year| {
        parsed.set_year(Some(year)).ok()?;
        parsed.offset().unwrap_or(Offset::UTC).to_timestamp(parsed.to_datetime().ok()?).ok()
    });
    times.min_by_key(|time| time.duration_since(now).abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_logs_write_them() {
        wasm_router_sdk::testing::set_now(1_704_067_260_000);
        for (pattern, text, expected) in [
            (None, "1700000000.847", 1_700_000_000_847),
            (None, "2023-11-14T23:13:20.847+01:00", 1_700_000_000_847),
            (Some("%Y-%m-%d %H:%M:%S.%L"), "2023-11-14 22:13:20.847", 1_700_000_000_847),
            (Some("%FT%T.%N%z"), "2023-11-14T23:13:20.847123456+0100", 1_700_000_000_847),
            (Some("%d/%b/%Y:%H:%M:%S %z"), "14/Nov/2023:17:13:20 -0500", 1_700_000_000_000),
            (Some("%b %d %H:%M:%S"), "Dec 31 23:59:59", 1_704_067_199_000),
            (Some("%FT%T.%L%z"), "2023-11-14T22:13:20.847Z", 1_700_000_000_847),
            (Some("%FT%T%z"), "2023-11-15T07:13:20+09:00", 1_700_000_000_000),
            (Some("%s"), "1700000000", 1_700_000_000_000),
            (Some("%s.%L"), "1700000000.847", 1_700_000_000_847),
            (Some("%s.%N"), "1700000000.847123456", 1_700_000_000_847),
            (Some("%s.%6N %z"), "1700000000.847123 +0900", 1_700_000_000_847),
            (Some("%Q"), "1700000000847", 1_700_000_000_847),
            (Some("%s%L"), "1700000000847", 1_700_000_000_847),
            (Some("%F %T%z"), "2023-11-14 23:13:20+01", 1_700_000_000_000),
            (Some("at %Q %z"), "at -1500 +0900", -1500),
            (Some("%iso8601"), "2023-11-14T23:13:20.847+01:00", 1_700_000_000_847),
            (Some("%iso8601"), "2023-11-14T22:13:20", 1_700_000_000_000),
            (Some("%c"), "Tue Nov 14 22:13:20 2023", 1_700_000_000_000),
            (Some("%x %r"), "11/14/23 10:13:20 PM", 1_700_000_000_000),
            (Some("%v %X"), "14-NOV-2023 22:13:20", 1_700_000_000_000),
        ] {
            let format = pattern.map_or_else(TimeFormat::default, |pattern| pattern.to_owned().try_into().unwrap());
            assert_eq!(format.read(&text.into()).unwrap(), expected, "{text}");
        }
        assert!(TimeFormat::default().read(&"1700000000847".into()).is_err());
        assert!(["%K", "yyyy-MM-dd"].iter().all(|pattern| TimeFormat::try_from(pattern.to_string()).is_err()));
    }

    #[test]
    fn a_time_is_written_as_it_is_read() {
        for (pattern, expected) in
            [("%Q", "1700000000847"), ("%s.%L", "1700000000.847"), ("%iso8601", "2023-11-14T22:13:20.847Z")]
        {
            let format = TimeFormat::try_from(pattern.to_owned()).unwrap();
            assert_eq!(format.write(1_700_000_000_847).unwrap(), expected.into());
        }
        assert_eq!(TimeFormat::default().write(-5).unwrap().to_json(), b"-0.005");
    }
}

//! Reads and writes a record's time as Fluentd's `time_format` does, to the millisecond.

use jiff::Timestamp;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{Offset, TimeZone};
use serde::Deserialize;
use wasm_router_sdk::codec::{Codec, Data, Format};
use wasm_router_sdk::{Context, Error, Result, anyhow, host};

/// Without a pattern, times are seconds since the Unix epoch, and RFC 3339 is read too.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeFormat(Option<String>);

impl TryFrom<String> for TimeFormat {
    type Error = Error;

    fn try_from(pattern: String) -> Result<Self> {
        // Ruby has directives of its own for fractions of a second.
        let parts: Vec<_> = pattern.split("%%").map(|part| part.replace("%L", "%3f").replace("%N", "%9f")).collect();
        let format = Self(Some(parts.join("%%")));
        match format.write(0) {
            Ok(_) if pattern.contains('%') => Ok(format),
            _ => Err(anyhow!("this is not a strftime pattern\nhelp: write it as in `%Y-%m-%dT%H:%M:%S.%L%z`")),
        }
    }
}

impl TimeFormat {
    pub fn write(&self, milliseconds: i64) -> Result<Data<'static>> {
        let Some(pattern) = &self.0 else {
            let seconds = format!("{}.{:03}", milliseconds / 1000, (milliseconds % 1000).abs());
            return Ok(Codec::new(Format::Json).decode(seconds.as_bytes())?.data.into_owned());
        };
        Ok(strtime::format(pattern, &Timestamp::from_millisecond(milliseconds)?.to_zoned_datetime(TimeZone::UTC))?
            .into())
    }

    /// The libraries' errors quote the text, so they are not passed on.
    pub fn read(&self, data: &Data<'_>) -> Result<i64> {
        let bytes = data.to_bytes();
        let time = str::from_utf8(&bytes).ok().and_then(|text| match &self.0 {
            Some(pattern) => by_pattern(pattern, text),
            None => text.parse().ok().or_else(|| from_seconds(text)),
        });
        time.map(Timestamp::as_millisecond).context(match self.0 {
            Some(_) => "it does not fit `time_format`",
            None => "it is neither seconds since 1970 nor RFC 3339; set `time_format`",
        })
    }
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
    let mut parsed =
        ["%z", "%:z", "Z", "UTC", "GMT"].into_iter().find_map(|zone| BrokenDownTime::parse(spelt(zone), text).ok())?;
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
        ] {
            let format = pattern.map_or_else(TimeFormat::default, |pattern| pattern.to_owned().try_into().unwrap());
            assert_eq!(format.read(&text.into()).unwrap(), expected, "{text}");
        }
        assert!(TimeFormat::default().read(&"1700000000847".into()).is_err());
        assert!(["%K", "yyyy-MM-dd"].iter().all(|pattern| TimeFormat::try_from(pattern.to_string()).is_err()));
    }
}

//! Dates and times that a schema stores as integers. What would change on the way in is refused.
#![cfg_attr(not(feature = "avro"), allow(dead_code))]

use super::{Data, NumberKind, TimeUnit};
use crate::{Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Time {
    Since1970(TimeUnit),
    OfDay(TimeUnit),
}

/// The logical types of Kafka Connect and of Debezium.
pub const CONNECT_TIMES: [(&str, Time); 10] = [
    ("org.apache.kafka.connect.data.Date", Time::Since1970(TimeUnit::Days)),
    ("org.apache.kafka.connect.data.Time", Time::OfDay(TimeUnit::Milliseconds)),
    ("org.apache.kafka.connect.data.Timestamp", Time::Since1970(TimeUnit::Milliseconds)),
    ("io.debezium.time.Date", Time::Since1970(TimeUnit::Days)),
    ("io.debezium.time.Time", Time::OfDay(TimeUnit::Milliseconds)),
    ("io.debezium.time.MicroTime", Time::OfDay(TimeUnit::Microseconds)),
    ("io.debezium.time.NanoTime", Time::OfDay(TimeUnit::Nanoseconds)),
    ("io.debezium.time.Timestamp", Time::Since1970(TimeUnit::Milliseconds)),
    ("io.debezium.time.MicroTimestamp", Time::Since1970(TimeUnit::Microseconds)),
    ("io.debezium.time.NanoTimestamp", Time::Since1970(TimeUnit::Nanoseconds)),
];

impl Time {
    pub fn of_connect_name(name: &str) -> Option<Self> {
        CONNECT_TIMES.iter().find(|(known, _)| *known == name).map(|(_, time)| *time)
    }

    pub fn number_kind(self) -> NumberKind {
        match self {
            Self::Since1970(unit) => NumberKind::Timestamp { unit, extra_nanoseconds: 0 },
            Self::OfDay(unit) => NumberKind::TimeOfDay(unit),
        }
    }
}

/// What an integer of this type holds for `data`. `None` if it is no such thing.
pub fn integer(data: &Data<'_>, time: Option<Time>) -> Result<Option<i64>> {
    let (whole, kind) = match data {
        Data::Number(number) => (number.as_i64(), number.kind),
        _ => (None, NumberKind::Plain),
    };
    let (nanoseconds, unit) = match (time, kind) {
        // What the digits leave out is kept only where there is room for it.
        (Some(Time::Since1970(unit)), NumberKind::Timestamp { unit: own, .. }) if unit == own => return Ok(whole),
        (Some(Time::Since1970(unit)), _) if let Some(nanoseconds) = data.nanoseconds_since_1970() => {
            (nanoseconds, unit)
        }
        (Some(Time::OfDay(unit)), NumberKind::TimeOfDay(own)) if let Some(whole) = whole => {
            (i128::from(whole) * own.nanoseconds(), unit)
        }
        _ => return Ok(whole),
    };
    ensure!(nanoseconds % unit.nanoseconds() == 0, "a time is finer than its field's unit; divide it to round it");
    Ok((nanoseconds / unit.nanoseconds()).try_into().ok())
}

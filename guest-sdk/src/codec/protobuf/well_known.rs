//! The message types that stand for a plainer value, as they do in Protobuf's own JSON.
//!
//! One that no plain value could give back exactly, such as a timestamp out of range, stays a map of its fields.

use std::borrow::Cow;

use prost_types::{Duration, Timestamp};

use crate::codec::data::Entries;
use crate::codec::{Data, NumberKind, decimal};

const SECOND: i128 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WellKnown {
    Timestamp,
    Duration,
    Wrapper,
    Struct,
    List,
    Value,
    Decimal,
}

impl WellKnown {
    pub fn named(name: &str) -> Option<Self> {
        if name == "confluent.type.Decimal" {
            return Some(Self::Decimal);
        }
        Some(match name.strip_prefix("google.protobuf.")? {
            "Timestamp" => Self::Timestamp,
            "Duration" => Self::Duration,
            "Struct" => Self::Struct,
            "ListValue" => Self::List,
            "Value" => Self::Value,
            "DoubleValue" | "FloatValue" | "Int64Value" | "UInt64Value" | "Int32Value" | "UInt32Value"
            | "BoolValue" | "StringValue" | "BytesValue" => Self::Wrapper,
            _ => return None,
        })
    }

    /// `None` leaves the entries as they are.
    pub fn simplify<'a>(self, entries: &mut Entries<'a>) -> Option<Data<'a>> {
        let whole = |data: &Data<'_>| if let Data::Number(number) = data { number.as_i64() } else { None };
        match (self, &entries[..]) {
            (Self::Timestamp, [(_, seconds), (_, nanos)]) => {
                let time = Timestamp { seconds: whole(seconds)?, nanos: whole(nanos)?.try_into().ok()? };
                is_in_range(time).then(|| time.to_string().into())
            }
            (Self::Duration, [(_, seconds), (_, nanos)]) => {
                let duration = Duration { seconds: whole(seconds)?, nanos: whole(nanos)?.try_into().ok()? };
                let text = (duration.seconds != i64::MIN).then(|| duration.to_string())?;
                (text.parse() == Ok(duration)).then(|| text.into())
            }
            (Self::Decimal, [(_, Data::Bytes(unscaled)), (_, precision), (_, scale)]) => {
                let kind = NumberKind::Decimal { precision: whole(precision)?.try_into().ok()? };
                decimal::read(unscaled, whole(scale).filter(|scale| *scale >= 0)?, kind).ok()
            }
            (Self::Value, [(name, _)]) if name == "null_value" => Some(Data::Null),
            // Inside a `Value`, a `Struct` that stays a map could not be told from its content.
            (Self::Value, [(_, Data::Typed(_))]) => None,
            (Self::Wrapper | Self::Struct | Self::List | Self::Value, [_]) => entries.pop().map(|(_, data)| data),
            _ => None,
        }
    }

    /// The fields of the message that a plain value stands for.
    pub fn expand<'d, 'a>(self, data: &'d Data<'a>) -> Option<Vec<(&'static str, Cow<'d, Data<'a>>)>> {
        let only = |name| Some(vec![(name, Cow::Borrowed(data))]);
        let split = |seconds: i64, nanos: i32| {
            Some(vec![("seconds", Cow::Owned(seconds.into())), ("nanos", Cow::Owned(i64::from(nanos).into()))])
        };
        match (self, data.plain()) {
            (Self::Timestamp, Data::Text(text)) => {
                text.parse().ok().and_then(|it: Timestamp| split(it.seconds, it.nanos))
            }
            (Self::Timestamp, _) => {
                let nanoseconds = data.nanoseconds_since_1970()?;
                split(nanoseconds.div_euclid(SECOND).try_into().ok()?, nanoseconds.rem_euclid(SECOND) as i32)
            }
            (Self::Duration, Data::Text(text)) => {
                text.parse().ok().and_then(|it: Duration| split(it.seconds, it.nanos))
            }
            (Self::Duration, Data::Number(number)) if let NumberKind::TimeOfDay(unit) = number.kind() => {
                let nanoseconds = i128::from(number.as_i64()?) * unit.nanoseconds();
                split((nanoseconds / SECOND).try_into().ok()?, (nanoseconds % SECOND) as i32)
            }
            (Self::Decimal, Data::Number(number)) => {
                let exact = number.to_decimal()?;
                let exact = decimal::at_scale(&exact, exact.fractional_digit_count().max(0))?;
                let scale = exact.fractional_digit_count();
                let precision = if let NumberKind::Decimal { precision } = number.kind() {
                    precision.into()
                } else {
                    exact.digits()
                };
                let fields = [
                    ("precision", precision.into()),
                    ("scale", scale.into()),
                    ("value", Data::Bytes(decimal::unscaled(exact).into())),
                ];
                Some(fields.map(|(name, data)| (name, Cow::Owned(data))).into())
            }
            (Self::Struct, Data::Map(_)) => only("fields"),
            (Self::List, Data::List(_)) => only("values"),
            (Self::Value, Data::Null) => Some(vec![("null_value", Cow::Owned("NULL_VALUE".into()))]),
            (Self::Value, Data::Bool(_)) => only("bool_value"),
            (Self::Value, Data::Number(_)) => only("number_value"),
            (Self::Value, Data::Text(_)) => only("string_value"),
            (Self::Value, Data::List(_)) => only("list_value"),
            (Self::Value, Data::Map(_)) => only("struct_value"),
            (Self::Wrapper, Data::Map(_) | Data::Null) => None,
            (Self::Wrapper, _) => only("value"),
            _ => None,
        }
    }
}

/// From the year 1 to the year 9999.
fn is_in_range(time: Timestamp) -> bool {
    (-62_135_596_800..=253_402_300_799).contains(&time.seconds) && (0..SECOND).contains(&time.nanos.into())
}

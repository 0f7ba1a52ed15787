//! The points in time that formats have types for.

use super::{Data, Number, NumberKind, TimeUnit};

const TIMESTAMP_EXTENSION: i8 = -1;
/// Fluentd's `EventTime`.
const EVENT_TIME_EXTENSION: i8 = 0;

impl Data<'_> {
    /// It shows as milliseconds since 1970. A schema with a finer unit gets the nanoseconds too.
    pub fn timestamp(milliseconds: i64, extra_nanoseconds: u32) -> Self {
        let kind = NumberKind::Timestamp { unit: TimeUnit::Milliseconds, extra_nanoseconds };
        Self::Number(Number::new(milliseconds.to_string(), kind))
    }

    /// It shows as milliseconds. A time of day in a finer unit gets it in that unit.
    pub fn duration(milliseconds: i64) -> Self {
        Self::Number(Number::new(milliseconds.to_string(), NumberKind::TimeOfDay(TimeUnit::Milliseconds)))
    }

    /// `None` unless its source says that it is a date or a timestamp.
    pub fn nanoseconds_since_1970(&self) -> Option<i128> {
        match self.plain() {
            Self::Number(number @ Number { kind: NumberKind::Timestamp { unit, extra_nanoseconds }, .. }) => {
                Some(i128::from(number.as_i64()?) * unit.nanoseconds() + i128::from(*extra_nanoseconds))
            }
            Self::Extension(kind, bytes) => {
                let (seconds, nanoseconds) = extension_time(*kind, bytes)?;
                (nanoseconds < 1_000_000_000).then(|| i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds))
            }
            _ => None,
        }
    }

    /// The same, as a record's timestamp counts it.
    pub fn milliseconds_since_1970(&self) -> Option<i64> {
        self.nanoseconds_since_1970()?.div_euclid(TimeUnit::Milliseconds.nanoseconds()).try_into().ok()
    }
}

fn extension_time(kind: i8, bytes: &[u8]) -> Option<(i64, u32)> {
    const SECOND_BITS: u32 = 34;
    let (first, rest) = bytes.split_first_chunk()?;
    let first = u32::from_be_bytes(*first);
    match (kind, rest.len()) {
        (TIMESTAMP_EXTENSION, 0) => Some((first.into(), 0)),
        (TIMESTAMP_EXTENSION, 4) => {
            let both = u64::from_be_bytes(bytes.try_into().ok()?);
            Some(((both % (1 << SECOND_BITS)) as i64, (both >> SECOND_BITS) as u32))
        }
        (TIMESTAMP_EXTENSION, 8) => Some((i64::from_be_bytes(rest.try_into().ok()?), first)),
        (EVENT_TIME_EXTENSION, 4) => Some((first.into(), u32::from_be_bytes(rest.try_into().ok()?))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_of_a_messagepack_timestamp_is_read_and_other_extensions_are_no_time() {
        let time = |kind, bytes: &[u8]| Data::Extension(kind, bytes.into()).nanoseconds_since_1970();
        assert_eq!(time(-1, &[0, 0, 0, 2]), Some(2_000_000_000));
        assert_eq!(time(-1, &[0, 0, 0, 0b101, 0, 0, 0, 0]), Some((1 << 32) * 1_000_000_000 + 1));
        assert_eq!(time(-1, &[&[0, 0, 0, 1][..], &[0xff; 8]].concat()), Some(-999_999_999));
        assert_eq!(time(0, &[0, 0, 0, 2, 0, 0, 0, 3]), Some(2_000_000_003));
        assert_eq!([time(0, &[0; 4]), time(1, &[0; 8]), time(0, &[0xff; 8])], [None; 3]);
    }
}

//! A number as its digits, with what its source knew about it.

use std::borrow::Cow;

use super::Data;

/// A number as its digits: JSON's, or `NaN`, `Infinity` or `-Infinity`. Two are equal if their digits are.
#[derive(Clone, Debug)]
pub struct Number<'a> {
    pub(super) digits: Cow<'a, str>,
    pub(super) kind: NumberKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NumberKind {
    /// Nothing is known but the digits, as in JSON.
    Plain,
    Long,
    /// Its digits are the shortest that tell it from the other 32-bit floats.
    Float,
    Double,
    /// A double that was worked out and not read, so a `float` may round it.
    Computed,
    /// Exact, with as many digits after the point as its scale.
    Decimal {
        precision: u32,
    },
    /// A decimal with no precision or scale of its own, such as one that was worked out.
    Exact,
    /// Whole units since 1970, and the part of a unit that the digits leave out.
    Timestamp {
        unit: TimeUnit,
        extra_nanoseconds: u32,
    },
    TimeOfDay(TimeUnit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeUnit {
    Days,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl TimeUnit {
    pub fn nanoseconds(self) -> i128 {
        match self {
            Self::Days => 86_400_000_000_000,
            Self::Milliseconds => 1_000_000,
            Self::Microseconds => 1_000,
            Self::Nanoseconds => 1,
        }
    }
}

impl PartialEq for Number<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.digits == other.digits
    }
}

impl Eq for Number<'_> {}

impl<'a> Number<'a> {
    #[inline(always)]
    pub(super) fn new(digits: impl Into<Cow<'a, str>>, kind: NumberKind) -> Self {
        Self { digits: digits.into(), kind }
    }

    pub fn as_str(&self) -> &str {
        &self.digits
    }

    pub fn kind(&self) -> NumberKind {
        self.kind
    }

    /// `None` for a number with a fraction or an exponent, or one that does not fit.
    pub fn as_i64(&self) -> Option<i64> {
        self.digits.parse().ok()
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.digits.parse().ok()
    }

    /// The nearest one.
    pub fn as_f64(&self) -> f64 {
        self.digits.parse().unwrap_or(f64::NAN)
    }

    pub fn is_integer(&self) -> bool {
        self.digits.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
    }

    /// Whether its source says that its digits are exact.
    pub fn is_decimal(&self) -> bool {
        matches!(self.kind, NumberKind::Decimal { .. } | NumberKind::Exact)
    }

    /// Whether the nearest double, written out, is the same number.
    pub fn survives_as_double(&self) -> bool {
        !self.is_finite() || self.is_written_as(&format!("{:e}", self.as_f64()))
    }

    /// False for NaN and the infinities.
    pub(super) fn is_finite(&self) -> bool {
        self.digits.ends_with(|last: char| last.is_ascii_digit())
    }

    /// How many digits it has, without the zeros at either end.
    #[cfg(any(feature = "avro", feature = "msgpack"))]
    pub(super) fn significant_digit_count(&self) -> usize {
        significant_digits(&self.digits).len()
    }

    /// For a format that stores it as a double. `None` if it would change, but a fraction that has no type
    /// of its own takes the nearest.
    #[cfg(any(feature = "decimals", feature = "msgpack"))]
    pub(super) fn to_double(&self) -> Option<f64> {
        if self.kind == NumberKind::Float {
            return self.to_float().map(f64::from);
        }
        Some(self.as_f64()).filter(|double| self.may_be_stored_as(*double, || format!("{double:e}")))
    }

    /// The same for a 32-bit float.
    #[cfg(any(feature = "decimals", feature = "msgpack"))]
    pub(super) fn to_float(&self) -> Option<f32> {
        let float: f32 = self.digits.parse().ok()?;
        self.may_be_stored_as(float.into(), || format!("{float:e}")).then_some(float)
    }

    #[cfg(any(feature = "decimals", feature = "msgpack"))]
    fn may_be_stored_as(&self, nearest: f64, written: impl FnOnce() -> String) -> bool {
        match self.kind {
            _ if nearest == 0.0 => significant_digits(&self.digits).is_empty(),
            _ if !nearest.is_finite() => !self.is_finite(),
            NumberKind::Decimal { .. } => self.is_written_as(&written()),
            NumberKind::Double => nearest == self.as_f64() || self.is_written_as(&written()),
            // JSON's writers print a large float either in full or by its shortest digits.
            NumberKind::Plain if self.is_integer() => {
                self.is_written_as(&format!("{nearest:.0}")) || self.is_written_as(&written())
            }
            _ if self.is_integer() => self.is_written_as(&format!("{nearest:.0}")),
            _ => true,
        }
    }

    /// `nearest` is the nearest float, so the same digits cannot stand at another power of ten.
    fn is_written_as(&self, nearest: &str) -> bool {
        significant_digits(&self.digits) == significant_digits(nearest)
    }
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.trim_matches(['-', '0', '.']).replace('.', "")
}

macro_rules! from_numbers {
    (integers: $($integer:ty),*; floats: $($float:ty as $kind:ident),*) => {
        $(impl From<$integer> for Data<'_> {
            fn from(number: $integer) -> Self {
                Self::Number(Number::new(number.to_string(), NumberKind::Plain))
            }
        })*
        $(impl From<$float> for Data<'_> {
            fn from(number: $float) -> Self {
                let digits = format!("{number:?}");
                let digits = if number.is_infinite() { digits.replace("inf", "Infinity") } else { digits };
                Self::Number(Number::new(digits, NumberKind::$kind))
            }
        })*
    };
}

from_numbers!(integers: i64, u64; floats: f32 as Float, f64 as Computed);

#[cfg(any(feature = "avro", feature = "msgpack", feature = "protobuf"))]
impl Data<'_> {
    /// One that a format held.
    pub(super) fn double(number: f64) -> Self {
        let mut data = Self::from(number);
        if let Self::Number(number) = &mut data {
            number.kind = NumberKind::Double;
        }
        data
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_double_holds_some_digits_and_not_others() {
        let survives = |digits| Number::new(digits, NumberKind::Plain).survives_as_double();
        assert!(["1.10", "-0.0", "100", "0.001e3", "1E+22", "NaN"].into_iter().all(survives));
        assert!(!["12345678901234567.89", "9007199254740993", "1e400", "1e-400"].into_iter().any(survives));
    }
}

//! Compares JSON whatever its spacing and the order of its keys, but to the last digit of its numbers.

use std::fmt;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;

pub fn is_same(expected: &str, actual: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(actual).is_ok_and(|actual| compare(expected, actual.get()) == Some(true))
}

/// It recurses only as deep as `expected`, which a config's nesting limit bounds.
fn compare(expected: &str, actual: &str) -> Option<bool> {
    let same = |a: &RawValue, b: &RawValue| compare(a.get(), b.get()) == Some(true);
    Some(match expected.bytes().next()? {
        b'{' => {
            let [a, b] =
                [expected, actual].map(|json| serde_json::Deserializer::from_str(json).deserialize_map(Members).ok());
            let (a, b) = (a?, b?);
            a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| a.0 == b.0 && same(a.1, b.1))
        }
        b'[' => {
            let [a, b] = [expected, actual].map(|json| serde_json::from_str::<Vec<&RawValue>>(json).ok());
            let (a, b) = (a?, b?);
            a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| same(a, b))
        }
        b'"' => serde_json::from_str::<String>(expected).ok()? == serde_json::from_str::<String>(actual).ok()?,
        b'-' | b'0'..=b'9' => decimal(expected)? == decimal(actual)?,
        _ => expected == actual,
    })
}

/// The sign, the digits without zeros at either end, and the power of ten.
fn decimal(number: &str) -> Option<(bool, String, i64)> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let unsigned = mantissa.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_end_matches('0');
    let power =
        exponent.parse::<i64>().ok()?.checked_add((digits.len() - significant.len()) as i64 - fraction.len() as i64)?;
    Some(match significant.trim_start_matches('0') {
        "" => (false, String::new(), 0),
        significant => (mantissa.starts_with('-'), significant.to_owned(), power),
    })
}

/// An object's members by name, repeated ones included.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members: Self::Value = std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>()?;
        members.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_way_of_writing_may_differ() {
        assert!(is_same(r#"{"a":[1.0,0,1500,"é"],"b":null}"#, br#" {"b": null, "a": [1, -0.0, 1.5e3, "\u00e9"]}"#));
        for (expected, actual) in [
            ("[123456789012345678901234]", "[123456789012345678901235]"),
            ("[0.10000000000000000001]", "[0.1]"),
            ("[1]", "[-1]"),
            ("[1]", r#"["1"]"#),
            (r#"{"a":2}"#, r#"{"a":1,"a":2}"#),
            ("[]", "[] trailing"),
        ] {
            assert!(!is_same(expected, actual.as_bytes()), "{actual}");
        }
    }
}

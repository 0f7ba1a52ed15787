//! One field of a JSON value, converted only as far as a hook asks.

use elsa::FrozenVec;
use serde::Deserialize;

use crate::malformed::{BYTE_ORDER_MARK, explain};
use crate::scan::{self, Malformed, Path};
use crate::{Context, Result, anyhow};

/// What [`Record::field`](crate::Record::field) found, which may be nothing.
///
/// Each `as_` method gives `None` if the field is missing or of another type.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    raw: Option<&'a str>,
    text: Option<&'a str>,
}

impl<'a> Field<'a> {
    const MISSING: Self = Self { raw: None, text: None };

    pub(crate) fn find(json: Option<&'a [u8]>, path: Path<'_>, unescaped: &'a FrozenVec<String>) -> Result<Self> {
        let Some(json) = json else { return Ok(Self::MISSING) };
        let found = match scan::find(json, path) {
            Ok(found) => found,
            Err(fault) => find_after_mark(json, path, fault)?,
        };
        let Some(raw) = found else { return Ok(Self::MISSING) };
        let raw = str::from_utf8(raw)?;
        let text = match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(_) if scan::has_escapes(raw.as_bytes()) => {
                Some(unescaped.push_get(parse(raw.as_bytes()).context("the field is not valid text")?))
            }
            plain => plain,
        };
        Ok(Self { raw: Some(raw), text })
    }

    /// True also when it is `null`.
    pub fn exists(&self) -> bool {
        self.raw.is_some()
    }

    pub fn is_null(&self) -> bool {
        self.raw == Some("null")
    }

    pub fn as_str(&self) -> Option<&'a str> {
        self.text
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.raw?.parse().ok()
    }

    /// `None` also for a number with a fraction or an exponent, or one that does not fit.
    pub fn as_i64(&self) -> Option<i64> {
        self.raw?.parse().ok()
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.raw?.parse().ok()
    }

    pub fn as_f64(&self) -> Option<f64> {
        self.raw?.parse().ok()
    }

    /// Its JSON text, exactly as written.
    pub fn raw(&self) -> Option<&'a str> {
        self.raw
    }

    /// Parses it. A missing field reads as `null`, so ask for an `Option` to allow that.
    pub fn json<T: Deserialize<'a>>(&self) -> Result<T> {
        parse(self.raw.unwrap_or("null").as_bytes()).context("the field is not the expected JSON")
    }
}

#[cold]
#[inline(never)]
fn find_after_mark<'a>(json: &'a [u8], path: Path<'_>, fault: Malformed) -> Result<Option<&'a [u8]>> {
    match json.strip_prefix(BYTE_ORDER_MARK) {
        Some(json) => scan::find(json, path).map_err(|fault| explain(json, fault)),
        None => Err(explain(json, fault)),
    }
}

/// serde quotes the value that it did not expect, and errors end up in logs and headers.
pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    serde_json::from_slice(json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json)).map_err(|error| {
        let message = error.to_string();
        match message.rsplit_once(", expected ") {
            Some((_, expected)) if error.is_data() => anyhow!("expected {expected}"),
            _ => error.into(),
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::Record;

    #[test]
    fn a_path_reaches_into_objects_and_arrays() {
        let record = Record::new(r#"{"a":{"b":[1,{"c":"x\n"}]},"n":9007199254740993,"a.b":true,"z":null}"#);
        let field = |path| record.field(path).unwrap();

        assert_eq!(field("a.b.1.c").as_str(), Some("x\n"));
        assert_eq!(field("n").as_i64(), Some(9_007_199_254_740_993));
        assert_eq!((field("n").as_str(), field("a.b.1.c").as_f64()), (None, None));
        assert_eq!(record.field_at(&["a.b"]).unwrap().as_bool(), Some(true));
        assert!(field("z").exists() && field("z").is_null());
        assert!(!field("a.b.2").exists() && !field("n.x").exists() && !field("b").exists());
    }

    #[test]
    fn the_last_of_repeated_names_wins_whole() {
        let record = Record::new(r#"{"a":{"b":1},"\u0061":{"c":2}}"#);
        assert!(!record.field("a.b").unwrap().exists());
        assert_eq!(record.field("a.c").unwrap().as_u64(), Some(2));
    }

    #[test]
    fn malformed_json_fails_also_after_the_field() {
        for json in ["", "not json", r#"{"a":1"#, r#"{"a":1,}"#, r#"{"a":1} x"#, r#"{"a":1,"b":01}"#] {
            assert!(Record::new(json).field("a").is_err(), "{json}");
        }
    }

    #[test]
    fn deep_nesting_is_an_error_and_not_a_stack_overflow() {
        let error = Record::new(&"[".repeat(1_000_000)).field("a").unwrap_err();
        assert_eq!(error.to_string(), "the value is JSON nested more than 128 deep");
    }

    #[test]
    fn a_tombstone_has_no_fields() {
        assert!(!Record::tombstone().field("a").unwrap().exists());
    }
}

//! A module's config, and errors about it that name the key and the remedy.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use crate::{Error, Result, anyhow};

/// The module's `config`, with what `--set` added.
///
/// An error from `configure` that starts with a key's path and a colon, as in `cases[0].when: `, is
/// shown with that key's line. A second line that starts with `help: ` is shown as the remedy.
#[derive(Clone, Debug)]
pub struct Config(String);

impl Config {
    pub fn new(json: impl Into<String>) -> Self {
        Self(json.into())
    }

    /// An error names the key at fault. Use `#[serde(deny_unknown_fields)]` to catch misspelt ones.
    ///
    /// As in the router's own keys, text from a variable converts where a number or a boolean is
    /// needed, those convert where text is, and one item stands for a list of it.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // Through a `Value`, because a position in JSON that the user never saw would mislead.
        let mut config: Value = serde_json::from_str(&self.0)?;
        let mut converted = HashSet::new();
        loop {
            let error = match serde_path_to_error::deserialize(&config) {
                Ok(parsed) => return Ok(parsed),
                Err(error) => error,
            };
            let message = error.inner().to_string();
            let may_convert = message.starts_with("invalid type") && converted.insert(error.path().to_string());
            if !(may_convert && at(&mut config, error.path()).is_some_and(|value| convert(value, &message))) {
                return Err(explain(error.path(), &message));
            }
        }
    }

    pub fn as_json(&self) -> &str {
        &self.0
    }
}

fn at<'v>(config: &'v mut Value, path: &Path) -> Option<&'v mut Value> {
    path.iter().try_fold(config, |value, segment| match segment {
        Segment::Seq { index } => value.get_mut(index),
        Segment::Map { key } | Segment::Enum { variant: key } => value.get_mut(key),
        Segment::Unknown => None,
    })
}

fn convert(value: &mut Value, message: &str) -> bool {
    *value = match &*value {
        Value::String(_) | Value::Number(_) if message.ends_with("expected a sequence") => [value.take()].into(),
        Value::Number(_) | Value::Bool(_) if message.ends_with("expected a string") => value.to_string().into(),
        Value::String(text) => match text.parse() {
            Ok(scalar @ (Value::Number(_) | Value::Bool(_))) => scalar,
            _ => return false,
        },
        _ => return false,
    };
    true
}

/// serde quotes a value that it did not expect, and that may be a secret.
fn explain(path: &Path, message: &str) -> Error {
    let key = if path.iter().len() == 0 { String::new() } else { format!("{path}: ") };
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return anyhow!("{key}{}", message.replace("missing field", "it needs the key"));
    };
    let given = found.split('`').nth(1).unwrap_or_default();
    let similarity = |known: &&str| strsim::normalized_damerau_levenshtein(given, known);
    let nearest = expected.split('`').skip(1).step_by(2).max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    let help = match nearest.filter(|known| similarity(known) >= 0.55) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use {expected}"),
    };
    match found.split(' ').take(2).collect::<Vec<_>>()[..] {
        ["unknown", "field"] => anyhow!("{key}there is no such key\nhelp: {help}"),
        ["unknown", "variant"] => anyhow!("{key}this is not one of its choices\nhelp: {help}"),
        ["invalid", _] => anyhow!("{key}expected {}", plainly(expected)),
        _ => anyhow!("{key}{message}"),
    }
}

fn plainly(expected: &str) -> &str {
    match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, 0 or more",
        "i8" | "i16" | "i32" | "i64" | "isize" => "a whole number",
        "f32" | "f64" => "a number",
        "a sequence" => "a list",
        "a string" => "text",
        _ if expected.starts_with("struct ") => "a map",
        _ => expected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq, serde::Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Settings {
        price: u32,
        exact: bool,
        topics: Vec<String>,
        inner: Option<Box<Settings>>,
    }

    #[test]
    fn an_error_names_its_key_and_not_its_value() {
        let error = |json| Config::new(json).parse::<Settings>().unwrap_err().to_string();
        assert_eq!(error(r#"{"inner":{"price":"high"}}"#), "inner.price: expected a whole number, 0 or more");
        assert_eq!(error(r#"{"price":"true"}"#), "price: expected a whole number, 0 or more");
        assert_eq!(error(r#"{"topic":"a"}"#), "topic: there is no such key\nhelp: did you mean `topics`?");
    }

    #[test]
    fn scalars_convert_to_the_type_that_is_needed() {
        let settings = Config::new(r#"{"price":"7","exact":"true","topics":2024}"#).parse::<Settings>();
        assert_eq!(settings.unwrap(), Settings { price: 7, exact: true, topics: vec!["2024".into()], inner: None });
    }
}

//! Names one field inside a value.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::selector::split;
use super::{Selector, Step};
use crate::{Error, Result, anyhow};

/// `a.b.0`, or in JSONPath's notation `$.a.b[0]`. A name with a dot is written `$['a.b']`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Path {
    selector: Selector,
    parts: Vec<String>,
}

impl Path {
    /// The top-level field of exactly this name.
    pub fn of_field(name: &str) -> Self {
        Self { selector: Selector::new(name.to_owned(), vec![Step::named(name)]), parts: vec![name.to_owned()] }
    }

    pub fn selector(&self) -> &Selector {
        &self.selector
    }

    /// There is at least one.
    pub fn parts(&self) -> &[String] {
        &self.parts
    }

    /// Orders them so that removing one from a list does not move another, and drops repeats.
    pub fn order_for_removal(paths: &mut Vec<Self>) {
        let key =
            |path: &Self| path.parts.iter().map(|part| (part.parse::<usize>().ok(), part.clone())).collect::<Vec<_>>();
        paths.sort_by_cached_key(|path| std::cmp::Reverse(key(path)));
        paths.dedup_by(|a, b| a.parts == b.parts);
    }

    /// Its last part.
    pub fn name(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }
}

impl FromStr for Path {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let steps = split(written, false).filter(|steps| !steps.contains(&Step::Every)).ok_or_else(|| {
            anyhow!("{written:?} is not a field's path\nhelp: write `a.b`, `a[0]` or `$['a.b']`, with no wildcard")
        })?;
        let parts =
            steps.iter().filter_map(|step| if let Step::Named { name, .. } = step { Some(name.clone()) } else { None });
        Ok(Self { parts: parts.collect(), selector: Selector::new(written.to_owned(), steps) })
    }
}

impl TryFrom<String> for Path {
    type Error = Error;

    fn try_from(written: String) -> Result<Self> {
        written.parse()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.selector.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_notation_names_the_same_field() {
        for written in ["a.é.0", "$.a.é[0]", "$['a'][\"é\"].0"] {
            assert_eq!(written.parse::<Path>().unwrap().parts(), ["a", "é", "0"]);
        }
        assert_eq!("$['a.b']".parse::<Path>().unwrap().parts(), ["a.b"]);
        assert_eq!("$oid".parse::<Path>().unwrap().parts(), ["$oid"]);
        for written in ["", "a..b", "a.", "$.", "a[", "a[x]", "a[*]", "a.*", "$['a", "a[0]b"] {
            assert!(written.parse::<Path>().is_err(), "{written}");
        }
    }
}

//! Regular expressions that must match a whole name.

use std::fmt;
use std::rc::Rc;

use regex::{Regex, RegexSet};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Batch, Changes, Draft, Edit, View};

/// Matches a name if any of its patterns does.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub struct Patterns {
    written: Vec<String>,
    anchored: RegexSet,
}

impl Patterns {
    pub fn matches(&self, name: &str) -> bool {
        self.anchored.is_match(name)
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = String;

    fn try_from(written: Vec<String>) -> Result<Self, String> {
        let explain = |error: regex::Error| {
            let error = error.to_string();
            error.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        };
        // Checked alone first: `a)|(b` is valid once it is wrapped in a group.
        for pattern in &written {
            Regex::new(pattern)
                .map_err(|error| format!("{pattern:?} is not a regular expression: {}", explain(error)))?;
        }
        let anchored = RegexSet::new(written.iter().map(|pattern| format!("^(?s:{pattern})$"))).map_err(explain)?;
        Ok(Self { written, anchored })
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written.join("|"))
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

/// Which headers an outgoing copy keeps.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeaderFilter {
    include: Option<Patterns>,
    exclude: Option<Patterns>,
}

impl HeaderFilter {
    /// The changes that remove the headers which may not leave, if it has any.
    fn removals(&self, view: &View<'_>) -> Option<Changes> {
        let passes = |name: &str| {
            self.include.as_ref().is_none_or(|include| include.matches(name))
                && !self.exclude.as_ref().is_some_and(|exclude| exclude.matches(name))
        };
        let names = view.headers().map(|header| String::from_utf8_lossy(header.name));
        let changes: Changes =
            names.filter(|name| !passes(name)).map(|name| Edit::RemoveHeader(name.into_owned().into())).collect();
        changes.touches_content().then_some(changes)
    }

    pub fn passes_all(&self) -> bool {
        self.include.is_none() && self.exclude.is_none()
    }

    #[inline]
    pub fn applied_to(&self, draft: &Draft, batch: &Batch) -> Draft {
        match (!self.passes_all()).then(|| self.removals(&draft.view(batch))) {
            Some(Some(removals)) => draft.changed_by(&Rc::new(removals)),
            _ => draft.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_the_whole_name_in_each_alternative() {
        let patterns = Patterns::try_from(vec![r"trades\..*|audit".to_owned()]).unwrap();
        assert!(patterns.matches("trades.eu") && patterns.matches("audit"));
        assert!(!patterns.matches("old.trades.eu") && !patterns.matches("audit2"));
    }

    #[test]
    fn a_pattern_cannot_escape_its_anchors() {
        assert!(Patterns::try_from(vec!["a)|(b".to_owned()]).is_err());
    }
}

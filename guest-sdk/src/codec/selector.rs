//! Selects any number of fields inside a value.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::Data;
use crate::malformed::ONE_ARRAY;
use crate::{Error, Result, anyhow, bail};

/// A [`Path`](super::Path) in which `[*]` is every element, and `?` marks a step that may be absent:
/// `after.?cards[*].number`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Selector {
    pub(super) written: String,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// A field's name, or an element's index.
    Named {
        name: String,
        is_optional: bool,
    },
    Every,
}

impl Step {
    pub fn named(name: &str) -> Self {
        Self::Named { name: name.to_owned(), is_optional: false }
    }
}

/// Where a selected field is: its position at each level. It holds until something is removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub(super) parent: Vec<usize>,
    /// `None` where the parent is a map that could have the field, and does not.
    pub(super) position: Option<usize>,
}

impl Selector {
    /// `written` is how errors show it.
    pub fn new(written: String, steps: Vec<Step>) -> Self {
        Self { written, steps }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Whether one of them could select a field that the other does, or one inside it.
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.steps.iter().zip(&other.steps).all(|steps| match steps {
            (Step::Named { name: own, .. }, Step::Named { name: other, .. }) => {
                let is_same_index = own.parse::<usize>().is_ok_and(|own| other.parse() == Ok(own));
                is_same_index || own.trim_start_matches('?') == other.trim_start_matches('?')
            }
            _ => true,
        })
    }

    /// Leaves out what is under a parent that is absent or null. A parent that cannot have the field is an
    /// error, because a redaction that missed its field must not pass for one that worked.
    pub fn places(&self, data: &Data<'_>) -> Result<Vec<Place>> {
        self.search(data, false)
    }

    /// The same, but an absent field is an error unless its step is optional.
    pub fn required_places(&self, data: &Data<'_>) -> Result<Vec<Place>> {
        self.search(data, true)
    }

    fn search(&self, data: &Data<'_>, is_strict: bool) -> Result<Vec<Place>> {
        let mut search = Search { selector: self, root: data, is_strict, trail: Vec::new(), found: Vec::new() };
        search.enter(data)?;
        Ok(search.found)
    }
}

struct Search<'s> {
    selector: &'s Selector,
    root: &'s Data<'s>,
    is_strict: bool,
    trail: Vec<usize>,
    found: Vec<Place>,
}

impl Search<'_> {
    fn enter(&mut self, data: &Data<'_>) -> Result<()> {
        let (selector, data) = (self.selector, data.plain());
        let Some(step) = selector.steps.get(self.trail.len()) else { return Ok(()) };
        let is_last = self.trail.len() + 1 == selector.steps.len();
        let position = match (data, step) {
            (Data::Null, _) => return Ok(()),
            (Data::List(_) | Data::Map(_), Step::Every) => {
                return (0..data.part_count()).try_for_each(|position| self.follow(data, position, is_last));
            }
            (Data::Map(entries), Step::Named { name, is_optional }) => {
                // A name can itself start with a question mark.
                let is_literal = |known: &str| *is_optional && known.strip_prefix('?') == Some(name);
                let literal = entries.iter().position(|(known, _)| is_literal(known));
                literal.or_else(|| entries.iter().position(|(known, _)| known == name))
            }
            (Data::List(items), Step::Named { name, .. }) if let Ok(index) = name.parse::<usize>() => {
                (index < items.len()).then_some(index)
            }
            (Data::List(_), Step::Named { name, .. }) if self.trail.is_empty() => {
                bail!("`{selector}` leads through a list, which has no field `{name}`; {ONE_ARRAY}")
            }
            (other, Step::Named { name, .. }) => {
                bail!("`{selector}` leads through {}, which has no field `{name}`", other.kind())
            }
            (other, Step::Every) => bail!("`{selector}` leads through {}, which has no elements", other.kind()),
        };
        match (position, step) {
            (Some(position), _) => self.follow(data, position, is_last)?,
            (None, Step::Named { name, is_optional: false }) if self.is_strict => {
                let hint = selector.near_miss(self.root).map(|hint| format!("; {hint}")).unwrap_or_default();
                bail!("there is no field `{name}` for `{selector}`{hint}; if it may be absent, put `?` before its name")
            }
            (None, _) if is_last && !self.is_strict && matches!(data, Data::Map(_)) => {
                self.found.push(Place { parent: self.trail.clone(), position: None });
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn follow(&mut self, parent: &Data<'_>, position: usize, is_last: bool) -> Result<()> {
        if is_last {
            self.found.push(Place { parent: self.trail.clone(), position: Some(position) });
        } else if let Some(part) = parent.part(position) {
            self.trail.push(position);
            self.enter(part)?;
            self.trail.pop();
        }
        Ok(())
    }
}

/// Without `has_optionals`, a question mark is part of a name.
pub(super) fn split(written: &str, has_optionals: bool) -> Option<Vec<Step>> {
    let rooted = written.strip_prefix('$').filter(|rest| rest.starts_with(['.', '[']));
    let dotted = rooted.map_or_else(|| format!(".{written}"), str::to_owned);
    let (mut rest, mut steps) = (dotted.as_str(), Vec::new());
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix("[*]") {
            steps.push(Step::Every);
            rest = after;
            continue;
        }
        let (opener, inside) = rest.split_at_checked(1)?;
        let marked = inside.strip_prefix('?').filter(|name| has_optionals && !name.is_empty());
        let inside = marked.unwrap_or(inside);
        let (name, after) = match (opener, inside.as_bytes()) {
            ("[", [b'\'', ..]) => inside[1..].split_once("']")?,
            ("[", [b'"', ..]) => inside[1..].split_once("\"]")?,
            ("[", _) => inside.split_once(']').filter(|(index, _)| index.parse::<usize>().is_ok())?,
            (".", _) => Some(inside.split_at(inside.find(['.', '[']).unwrap_or(inside.len())))
                .filter(|(name, _)| !matches!(*name, "" | "*"))?,
            _ => return None,
        };
        steps.push(Step::Named { name: name.to_owned(), is_optional: marked.is_some() });
        rest = after;
    }
    Some(steps)
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let steps = split(written, true).ok_or_else(|| {
            anyhow!("{written:?} is not a field's path\nhelp: write `a.b`, `a[0]`, `a[*].b`, `a.?b` or `$['a.b']`")
        })?;
        Ok(Self { written: written.to_owned(), steps })
    }
}

impl TryFrom<String> for Selector {
    type Error = Error;

    fn try_from(written: String) -> Result<Self> {
        written.parse()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

//! A value of any format, as a tree that borrows from the bytes that it was read from.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{Path, json};
use crate::scan::is_same;
use crate::{Result, bail};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Data<'a> {
    Null,
    Bool(bool),
    Number(Number<'a>),
    Text(Cow<'a, str>),
    /// JSON shows them in base64.
    Bytes(Cow<'a, [u8]>),
    List(Vec<Data<'a>>),
    /// In order, and each name once.
    Map(Vec<(Cow<'a, str>, Data<'a>)>),
    /// One of MessagePack's extension types. Other formats take it as its bytes.
    Extension(i8, Cow<'a, [u8]>),
}

/// A number as its digits: JSON's, or `NaN`, `Infinity` or `-Infinity`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number<'a>(pub(super) Cow<'a, str>);

impl Number<'_> {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` for a number with a fraction or an exponent, or one that does not fit.
    pub fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.0.parse().ok()
    }

    /// The nearest one.
    pub fn as_f64(&self) -> f64 {
        self.0.parse().unwrap_or(f64::NAN)
    }

    pub fn is_integer(&self) -> bool {
        self.0.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
    }
}

impl<'a> Data<'a> {
    /// Of repeated names the last wins, in the place of the first.
    pub fn map(entries: Vec<(Cow<'a, str>, Self)>) -> Self {
        const FEW: usize = 24;
        let repeats = |index: usize| entries[..index].iter().any(|(name, _)| *name == entries[index].0);
        if entries.len() <= FEW && !(1..entries.len()).any(repeats) {
            return Self::Map(entries);
        }
        let (mut places, mut unique) = (HashMap::with_capacity(entries.len()), Vec::with_capacity(entries.len()));
        for entry in entries {
            match *places.entry(entry.0.clone()).or_insert(unique.len()) {
                place if place < unique.len() => unique[place] = entry,
                _ => unique.push(entry),
            }
        }
        Self::Map(unique)
    }

    /// A field of a map.
    #[inline]
    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        entries.iter().find(|(known, _)| is_same(known.as_bytes(), name.as_bytes())).map(|(_, data)| data)
    }

    pub fn get(&self, path: &Path) -> Option<&Self> {
        path.parts().iter().try_fold(self, |data, part| match data {
            Self::List(items) => items.get(part.parse::<usize>().ok()?),
            _ => data.field(part),
        })
    }

    /// Whether [`set`](Self::set) would do anything.
    pub fn has_parent_of(&mut self, path: &Path) -> Result<bool> {
        Ok(self.parent_of(path)?.is_some())
    }

    /// Replaces a field in its place, or adds it last. Under a parent that is absent or null, it does nothing.
    pub fn set(&mut self, path: &Path, data: Self) -> Result<()> {
        match self.parent_of(path)? {
            Some((Self::Map(entries), Some(place))) => entries[place].1 = data,
            Some((Self::Map(entries), None)) => entries.push((path.name().to_owned().into(), data)),
            Some((Self::List(items), Some(place))) => items[place] = data,
            _ => {}
        }
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) -> Result<Option<Self>> {
        Ok(match self.parent_of(path)? {
            Some((Self::Map(entries), Some(place))) => Some(entries.remove(place).1),
            Some((Self::List(items), Some(place))) => Some(items.remove(place)),
            _ => None,
        })
    }

    /// With the place of the path's last part in it. A parent that cannot have that part is an error,
    /// because a redaction that missed its field must not pass for one that worked.
    fn parent_of(&mut self, path: &Path) -> Result<Option<(&mut Self, Option<usize>)>> {
        let mut data = self;
        for (depth, part) in path.parts().iter().enumerate() {
            let place = match (&*data, part.parse::<usize>()) {
                (Self::Null, _) => break,
                (Self::Map(entries), _) => entries.iter().position(|(name, _)| name == part),
                (Self::List(items), Ok(index)) if index < items.len() => Some(index),
                (Self::List(_), Ok(_)) => break,
                (other, _) => bail!("`{path}` leads through {}, which has no field `{part}`", other.kind()),
            };
            if depth + 1 == path.parts().len() {
                return Ok(Some((data, place)));
            }
            data = match (data, place) {
                (Self::Map(entries), Some(place)) => &mut entries[place].1,
                (Self::List(items), Some(place)) => &mut items[place],
                _ => break,
            };
        }
        Ok(None)
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(512);
        json::encode(self, &mut json);
        json
    }

    /// Text and bytes as they are, and anything else as JSON.
    pub fn to_bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Text(text) | Self::Number(Number(text)) => text.as_bytes().into(),
            Self::Bytes(bytes) | Self::Extension(_, bytes) => Cow::Borrowed(bytes),
            other => other.to_json().into(),
        }
    }

    /// What it is, for an error that must not show it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "text",
            Self::Bytes(_) | Self::Extension(..) => "bytes",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }

    pub fn into_owned(self) -> Data<'static> {
        match self {
            Self::Null => Data::Null,
            Self::Bool(boolean) => Data::Bool(boolean),
            Self::Number(Number(digits)) => Data::Number(Number(digits.into_owned().into())),
            Self::Text(text) => Data::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Data::Bytes(bytes.into_owned().into()),
            Self::Extension(kind, bytes) => Data::Extension(kind, bytes.into_owned().into()),
            Self::List(items) => Data::List(items.into_iter().map(Self::into_owned).collect()),
            Self::Map(entries) => Data::Map(
                entries.into_iter().map(|(name, data)| (name.into_owned().into(), data.into_owned())).collect(),
            ),
        }
    }
}

impl<'a> From<&'a str> for Data<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Data<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

macro_rules! from_numbers {
    (integers: $($integer:ty),*; floats: $($float:ty),*) => {
        $(impl From<$integer> for Data<'_> {
            fn from(number: $integer) -> Self {
                Self::Number(Number(number.to_string().into()))
            }
        })*
        $(impl From<$float> for Data<'_> {
            fn from(number: $float) -> Self {
                let digits = format!("{number:?}");
                Self::Number(Number(if number.is_infinite() { digits.replace("inf", "Infinity") } else { digits }.into()))
            }
        })*
    };
}

from_numbers!(integers: i64, u64; floats: f32, f64);

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(json: &str, change: impl Fn(&mut Data<'_>) -> Result<()>) -> Result<String> {
        let mut data = json::decode(json.as_bytes(), None)?;
        change(&mut data)?;
        Ok(String::from_utf8(data.to_json())?)
    }

    #[test]
    fn a_field_is_replaced_in_its_place_or_added_last_and_only_under_a_parent() {
        let set = |path: &str| {
            changed(r#"{"a":{"b":1,"c":[2]},"n":null}"#, |data| data.set(&path.parse()?, Data::Bool(true))).unwrap()
        };
        assert_eq!(set("a.b"), r#"{"a":{"b":true,"c":[2]},"n":null}"#);
        assert_eq!(set("a.c.0"), r#"{"a":{"b":1,"c":[true]},"n":null}"#);
        assert_eq!(set("a.d"), r#"{"a":{"b":1,"c":[2],"d":true},"n":null}"#);
        for path in ["n.x", "x.y", "a.c.1"] {
            assert_eq!(set(path), r#"{"a":{"b":1,"c":[2]},"n":null}"#);
        }
    }

    #[test]
    fn a_redaction_cannot_miss_a_repeated_or_a_buried_field() {
        let remove = |json| changed(json, |data| data.remove(&"a.ssn".parse()?).map(drop));
        assert_eq!(remove(r#"{"a":{"ssn":1},"a":{"ssn":2,"x":0,"\u0073sn":3}}"#).unwrap(), r#"{"a":{"x":0}}"#);
        assert!(remove(r#"{"a":[{"ssn":1}]}"#).is_err());
        assert!(remove(r#"{"a":"{\"ssn\":1}"}"#).is_err());
    }
}

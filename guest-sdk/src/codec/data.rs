//! A value of any format, as a tree that borrows from the bytes that it was read from.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{Number, Path, Typed, json};
use crate::scan::is_same;

pub(super) type Entries<'a> = Vec<(Cow<'a, str>, Data<'a>)>;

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
    Map(Entries<'a>),
    /// One of MessagePack's extension types. Other formats take it as its bytes.
    Extension(i8, Cow<'a, [u8]>),
    /// Only a codec that [keeps types](super::Codec::keeping_types) gives this. Match on [`plain`](Self::plain).
    Typed(Box<Typed<'a>>),
}

impl<'a> Data<'a> {
    /// Of repeated names the last wins, in the place of the first.
    pub fn map(entries: Vec<(Cow<'a, str>, Self)>) -> Self {
        const FEW: usize = 24;
        // Most names differ in their length or their first letter, and need no more comparing.
        let mut seen = 0_u64;
        let repeats = |index: usize| {
            let name = entries[index].0.as_bytes();
            let bit = 1 << ((name.len() * 5 + usize::from(*name.first().unwrap_or(&0))) % 64);
            let is_like_another = seen & bit != 0;
            seen |= bit;
            is_like_another && entries[..index].iter().any(|(earlier, _)| is_same(earlier.as_bytes(), name))
        };
        if entries.len() <= FEW && !(0..entries.len()).any(repeats) {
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
        let Self::Map(entries) = self.plain() else { return None };
        entries.iter().find(|(known, _)| is_same(known.as_bytes(), name.as_bytes())).map(|(_, data)| data)
    }

    /// One that holds text.
    pub(super) fn text_field(&self, name: &str) -> Option<&str> {
        if let Self::Text(text) = self.field(name)? { Some(text) } else { None }
    }

    pub fn get(&self, path: &Path) -> Option<&Self> {
        path.parts().iter().try_fold(self, |data, part| match data.plain() {
            Self::List(items) => items.get(part.parse::<usize>().ok()?),
            _ => data.field(part),
        })
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(512);
        json::encode(self, &mut json);
        json
    }

    /// Text and bytes as they are, and anything else as JSON.
    pub fn to_bytes(&self) -> Cow<'_, [u8]> {
        match self.plain() {
            Self::Text(text) | Self::Number(Number { digits: text, .. }) => text.as_bytes().into(),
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
            Self::Typed(typed) => typed.data.kind(),
        }
    }

    pub fn into_owned(self) -> Data<'static> {
        match self {
            Self::Null => Data::Null,
            Self::Bool(boolean) => Data::Bool(boolean),
            Self::Number(Number { digits, kind }) => Data::Number(Number::new(digits.into_owned(), kind)),
            Self::Typed(typed) => {
                let Typed { name, data, is_assumed, unknown_fields } = *typed;
                Data::Typed(Box::new(Typed { name, data: data.into_owned(), is_assumed, unknown_fields }))
            }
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

/// For text that is passed over. Most is short and ASCII, for which the full check costs several times more.
#[cfg(any(feature = "avro", feature = "protobuf"))]
#[inline(always)]
pub(super) fn check_utf8(bytes: &[u8]) -> crate::Result<()> {
    // `is_ascii` would go by four bytes, after aligning itself.
    let is_ascii = match (bytes.last_chunk(), bytes.first_chunk().zip(bytes.last_chunk())) {
        (Some(last), _) => {
            let words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            words.fold(u64::from_ne_bytes(*last), |all, word| all | word) & 0x8080_8080_8080_8080 == 0
        }
        (None, Some((first, last))) => (u32::from_ne_bytes(*first) | u32::from_ne_bytes(*last)) & 0x8080_8080 == 0,
        (None, None) => bytes.iter().all(u8::is_ascii),
    };
    crate::ensure!(is_ascii || str::from_utf8(bytes).is_ok(), "a string is not UTF-8");
    Ok(())
}

#[cfg(all(test, any(feature = "avro", feature = "protobuf")))]
mod tests {
    use super::*;

    #[test]
    fn a_byte_that_is_not_utf8_is_found_at_any_place_in_text_of_any_length() {
        for length in 0..40 {
            assert!(check_utf8(&vec![b'a'; length]).is_ok());
            for place in 0..length {
                let mut text = vec![b'a'; length];
                text[place] = 0x80;
                assert!(check_utf8(&text).is_err(), "at {place} of {length}");
            }
        }
    }
}

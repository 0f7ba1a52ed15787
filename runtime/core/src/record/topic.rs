//! A topic name that Kafka would accept, and so is safe in a log line, a label or a C string.
//!
//! A destination in a named output is qualified, as in `eu:orders`. It stays so until it reaches that output's client.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_no_break_space;

const MAX_LENGTH: usize = 249;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Topic(Arc<str>);

#[derive(Debug, thiserror::Error)]
pub enum InvalidTopic {
    #[error("{0:?} is not a topic name{cause}; use 1 to 249 letters, digits, `.`, `_` or `-`", cause = hidden_cause(.0))]
    Name(String),
    #[error("\"{0}\" is not a topic name, and `{1}` is not under `outputs`; add it there, or leave out the `:`")]
    Output(Topic, String),
}

fn hidden_cause(name: &str) -> &'static str {
    if name.contains(is_no_break_space) { ", because it holds a no-break space" } else { "" }
}

impl Topic {
    pub const STATE_PREFIX: &str = "wasm-router.state.";

    /// Whether a router keeps its modules' state in it.
    pub fn holds_state(&self) -> bool {
        self.0.starts_with(Self::STATE_PREFIX)
    }

    pub fn stdin() -> Self {
        Self("stdin".into())
    }

    /// For a test's record that names none.
    pub fn test() -> Self {
        Self("test".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// As `parse`, but the name may be qualified.
    pub fn destination(name: &str) -> Result<Self, InvalidTopic> {
        match name.split_once(':') {
            Some((output, topic)) if is_output_name(output) => Ok(topic.parse::<Self>()?.qualified(Some(output))),
            _ => name.parse(),
        }
    }

    /// The name of the output that qualifies it.
    pub fn output(&self) -> Option<&str> {
        Some(self.0.split_once(':')?.0)
    }

    pub fn qualified(&self, output: Option<&str>) -> Self {
        output.map_or_else(|| self.clone(), |output| Self(format!("{output}:{self}").into()))
    }

    /// As its cluster knows it.
    pub fn unqualified(&self) -> Self {
        self.0.split_once(':').map_or_else(|| self.clone(), |(_, topic)| Self(topic.into()))
    }
}

pub fn is_output_name(name: &str) -> bool {
    (1..=32).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// An output's `topic`, in which `{topic}` stands for that of the source.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum OutputTopic {
    Fixed(Topic),
    Template(String),
}

impl OutputTopic {
    pub const SOURCE: &str = "{topic}";

    /// `None` if the name would be too long.
    #[inline]
    pub fn for_source<'a>(&'a self, source: &'a Topic) -> Option<Cow<'a, Topic>> {
        match self {
            Self::Fixed(topic) => Some(Cow::Borrowed(topic)),
            Self::Template(template) if template == Self::SOURCE => Some(Cow::Borrowed(source)),
            Self::Template(template) => template.replace(Self::SOURCE, source.as_str()).parse().ok().map(Cow::Owned),
        }
    }

    pub fn fixed(&self) -> Option<&Topic> {
        if let Self::Fixed(topic) = self { Some(topic) } else { None }
    }
}

impl TryFrom<String> for OutputTopic {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let shown: String = text.chars().take(80).collect();
        match text.replace(Self::SOURCE, "t").parse::<Topic>() {
            Ok(_) if text.contains(Self::SOURCE) => Ok(Self::Template(text)),
            Ok(topic) => Ok(Self::Fixed(topic)),
            Err(_) if text.contains('{') => Err(format!(
                "{shown:?} is not a topic name; write `{{topic}}` for the source's, among letters, digits, `.`, `_` or `-`"
            )),
            Err(_) if Topic::destination(&text).is_ok() => {
                Err(format!("{shown:?} is not a topic name; only a module sends records to one of `outputs`"))
            }
            Err(invalid) => Err(invalid.to_string()),
        }
    }
}

impl fmt::Display for OutputTopic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(topic) => topic.fmt(f),
            Self::Template(template) => f.write_str(template),
        }
    }
}

impl FromStr for Topic {
    type Err = InvalidTopic;

    fn from_str(name: &str) -> Result<Self, InvalidTopic> {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if matches!(name, "" | "." | "..") || name.len() > MAX_LENGTH || !name.bytes().all(legal) {
            return Err(InvalidTopic::Name(name.chars().take(80).collect()));
        }
        Ok(Self(name.into()))
    }
}

impl TryFrom<String> for Topic {
    type Error = InvalidTopic;

    fn try_from(name: String) -> Result<Self, InvalidTopic> {
        name.parse()
    }
}

impl From<Topic> for String {
    fn from(topic: Topic) -> Self {
        topic.as_str().to_owned()
    }
}

impl Borrow<str> for Topic {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_kafka_accepts_are_topics() {
        for name in ["trades", "db.users_s1-x", &"a".repeat(249)] {
            assert!(name.parse::<Topic>().is_ok(), "{name}");
        }
        for name in ["", ".", "..", "a b", "a\0b", "^a", "é", "eu:a", &"a".repeat(250)] {
            assert!(name.parse::<Topic>().is_err(), "{name}");
        }
    }

    #[test]
    fn a_destination_has_one_output_at_most() {
        let topic = Topic::destination("eu:orders").unwrap();
        assert_eq!((topic.output(), topic.unqualified().as_str()), (Some("eu"), "orders"));
        for name in ["eu:", ":orders", "eu:us:orders", "e u:orders", "eu:.."] {
            assert!(Topic::destination(name).is_err(), "{name}");
        }
    }
}

//! A topic name that Kafka would accept, and so is safe in a log line, a label or a C string.

use std::borrow::Borrow;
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
#[error("{0:?} is not a topic name{cause}; use 1 to 249 letters, digits, `.`, `_` or `-`", cause = hidden_cause(.0))]
pub struct InvalidTopic(String);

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
}

impl FromStr for Topic {
    type Err = InvalidTopic;

    fn from_str(name: &str) -> Result<Self, InvalidTopic> {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if matches!(name, "" | "." | "..") || name.len() > MAX_LENGTH || !name.bytes().all(legal) {
            return Err(InvalidTopic(name.chars().take(80).collect()));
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
        for name in ["", ".", "..", "a b", "a\0b", "^a", "é", &"a".repeat(250)] {
            assert!(name.parse::<Topic>().is_err(), "{name}");
        }
    }
}

//! What becomes of a record that does not pass.

use serde_json::Value;
use wasm_router_sdk::{Edits, Result, Verdict, bail, explain, host};

pub enum Fate {
    DeadLetter,
    Discard,
    To(String),
}

impl Fate {
    /// `key` is where the setting stands in the config.
    pub fn read(key: &str, setting: Option<&Value>, default: Self) -> Result<Self> {
        let Some(setting) = setting else { return Ok(default) };
        let topic = setting.as_object().filter(|keys| keys.len() == 1).and_then(|keys| keys.get("to")?.as_str());
        Ok(match (setting.as_str(), topic) {
            (Some("dead_letter"), _) => Self::DeadLetter,
            (Some("discard"), _) => Self::Discard,
            (_, Some(topic)) => {
                host::declare_topic(topic);
                Self::To(topic.to_owned())
            }
            _ => bail!(
                "{key}: this is not one of its choices\nhelp: write `{key}: dead_letter`, `discard` or `{{to: TOPIC}}`"
            ),
        })
    }

    /// A record that goes to a topic has the reason in `header`, if one is named.
    pub fn verdict(&self, header: Option<&str>, reason: impl Fn() -> String) -> Verdict {
        if !matches!(self, Self::DeadLetter) {
            explain!("{}", reason());
        }
        match (self, header) {
            (Self::DeadLetter, _) => Verdict::dead_letter(reason()),
            (Self::Discard, _) => Verdict::Discard,
            (Self::To(topic), None) => Verdict::forward(topic),
            (Self::To(topic), Some(header)) => Edits::new().topic(topic).set_header(header, reason()).into(),
        }
    }
}

//! An error for a person: what is wrong, where, and what to do about it.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    /// `file:line`, where a file is at fault.
    pub place: Option<String>,
    pub help: Option<String>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Something failed, or a cluster is not as it must be.
    Failed,
    /// The arguments, the config or a module are wrong.
    Invalid,
}

impl Problem {
    pub fn failed(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), place: None, help: None, kind: Kind::Failed }
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self { kind: Kind::Invalid, ..Self::failed(message) }
    }

    pub fn help(self, help: impl fmt::Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub fn at(self, place: impl Into<Option<String>>) -> Self {
        Self { place: place.into(), ..self }
    }

    /// Says which of a job's outputs it is about, if that has a name.
    pub fn in_output(self, name: Option<&str>) -> Self {
        match name {
            Some(name) => Self { message: format!("in the output `{name}`, {}", self.message), ..self },
            None => self,
        }
    }

    /// Keeps the whole chain of context, and the advice of a `Problem` inside it.
    pub fn from_error(error: &anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match error.downcast_ref::<Self>() {
            Some(problem) => Self { message, ..problem.clone() },
            None => Self::failed(message),
        }
    }

    /// The place, the message and the help on one line.
    pub fn one_line(&self) -> String {
        let place = self.place.as_ref().map(|place| format!("{place}: "));
        let help = self.help.as_ref().map(|help| format!("; {help}"));
        format!("{}{}{}", place.unwrap_or_default(), self.message, help.unwrap_or_default())
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored =
        candidates.into_iter().map(|candidate| (strsim::normalized_damerau_levenshtein(word, candidate), candidate));
    scored.filter(|(score, _)| *score >= 0.55).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// They look like spaces, and come with text that was copied from a page or a spreadsheet.
pub fn is_no_break_space(character: char) -> bool {
    matches!(character, '\u{a0}' | '\u{2007}' | '\u{202f}')
}

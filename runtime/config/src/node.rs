//! A config as a tree that remembers where each part came from, so that any error can point there.

use std::fmt::Write as _;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    /// `file:line`, or a flag.
    pub place: String,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// Unquoted, so it may be null, a boolean or a number.
    Plain(String),
    /// Quoted, or from a variable or a flag. It converts only where the router needs another type.
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
    /// It has been reported as wrong, and now counts as absent.
    Spoilt,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub place: String,
    pub node: Node,
}

impl Node {
    pub fn new(value: Value, place: &str) -> Self {
        Self { value, place: place.to_owned() }
    }

    pub fn empty_map(place: &str) -> Self {
        Self::new(Value::Map(Vec::new()), place)
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Plain(text) if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.text()? {
            "true" | "True" | "TRUE" => Some(true),
            "false" | "False" | "FALSE" => Some(false),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Text(text) if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn get(&self, path: &[&str]) -> Option<&Self> {
        let Some((first, rest)) = path.split_first() else { return Some(self) };
        match &self.value {
            Value::Map(entries) => entries.iter().find(|entry| entry.key == *first)?.node.get(rest),
            Value::List(items) => items.get(first.parse::<usize>().ok()?)?.get(rest),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, path: &[String]) -> Option<&mut Self> {
        let Some((first, rest)) = path.split_first() else { return Some(self) };
        match &mut self.value {
            Value::Map(entries) => entries.iter_mut().find(|entry| entry.key == *first)?.node.get_mut(rest),
            Value::List(items) => items.get_mut(first.parse::<usize>().ok()?)?.get_mut(rest),
            _ => None,
        }
    }

    pub fn is_spoilt(&self) -> bool {
        matches!(self.value, Value::Spoilt)
    }

    /// The items of a list, with their indexes.
    pub fn items(&self) -> impl Iterator<Item = (usize, &Self)> {
        let items = if let Value::List(items) = &self.value { &items[..] } else { &[] };
        items.iter().enumerate().filter(|(_, item)| !item.is_spoilt())
    }

    /// Where the deepest part of `path` that exists was written.
    pub fn place_of(&self, path: &[&str]) -> Option<String> {
        (1..=path.len()).rev().find_map(|length| self.get(&path[..length])).map(|node| node.place.clone())
    }

    /// Makes the maps on the way. Anything else on the way is left for the type check to report.
    pub fn set(&mut self, path: &[&str], node: Self) {
        let Some((first, rest)) = path.split_first() else { return *self = node };
        if self.is_null() {
            *self = Self::empty_map(&node.place);
        }
        let Value::Map(entries) = &mut self.value else { return };
        let index = entries.iter().position(|entry| entry.key == *first).unwrap_or_else(|| {
            let place = node.place.clone();
            entries.push(Entry { key: (*first).to_owned(), node: Self::empty_map(&place), place });
            entries.len() - 1
        });
        entries[index].node.set(rest, node);
    }

    pub fn remove(&mut self, path: &[&str]) {
        let Value::Map(entries) = &mut self.value else { return };
        match path {
            [] => {}
            [last] => entries.retain(|entry| entry.key != *last),
            [first, rest @ ..] => {
                for entry in entries.iter_mut().filter(|entry| entry.key == *first) {
                    entry.node.remove(rest);
                }
            }
        }
    }

    /// Numbers keep their digits. A scalar that JSON would not read as a number, such as `007`, stays text.
    pub fn write_json(&self, json: &mut String) {
        let quoted = |text: &str| serde_json::Value::from(text);
        let is_number = |text: &str| text.parse::<serde_json::Number>().is_ok();
        // Writing to a `String` cannot fail.
        let _ = match (&self.value, self.as_bool()) {
            (Value::Spoilt, _) => write!(json, "null"),
            _ if self.is_null() => write!(json, "null"),
            (Value::Plain(_), Some(boolean)) => write!(json, "{boolean}"),
            (Value::Plain(text), _) if is_number(text) => write!(json, "{text}"),
            (Value::Plain(text) | Value::Text(text), _) => write!(json, "{}", quoted(text)),
            (Value::List(items), _) => {
                json.push('[');
                for (index, item) in items.iter().enumerate() {
                    json.push_str(if index > 0 { "," } else { "" });
                    item.write_json(json);
                }
                write!(json, "]")
            }
            (Value::Map(entries), _) => {
                json.push('{');
                for (index, entry) in entries.iter().enumerate() {
                    let _ = write!(json, "{}{}:", if index > 0 { "," } else { "" }, quoted(&entry.key));
                    entry.node.write_json(json);
                }
                write!(json, "}}")
            }
        };
    }
}

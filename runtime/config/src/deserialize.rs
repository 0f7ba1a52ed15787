//! Fills serde types from a `Node`, with errors that name the key, the line and the nearest known word.

use std::fmt;
use std::iter::Peekable;

use router_core::{Problem, nearest};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::findings::Findings;
use super::node::{Node, Value};

/// A newtype struct of this name receives its part of the tree as JSON text.
const JSON: &str = "Json";
/// The same, but a scalar is a string of just what was written.
const VERBATIM: &str = "Verbatim";

pub fn from_node<T: DeserializeOwned>(node: &Node) -> Result<T, Problem> {
    from_node_at(node, "")
}

/// For a part of a file, which an error names by its `path`.
pub fn from_node_at<T: DeserializeOwned>(node: &Node, path: &str) -> Result<T, Problem> {
    let located = Located { node, path: path.to_owned(), keys: Vec::new() };
    located.locate(T::deserialize(located.clone())).map_err(|error| error.0.problem)
}

/// Sets each part that is wrong aside, and reads the rest.
pub fn from_node_leniently<T: DeserializeOwned + Default>(root: &mut Node, findings: &Findings) -> T {
    /// Each costs a pass over the whole tree.
    const MOST_PROBLEMS: usize = 100;
    while findings.count() < MOST_PROBLEMS {
        let Fault { problem, keys, meant } =
            match T::deserialize(Located { node: root, path: String::new(), keys: Vec::new() }) {
                Ok(value) => return value,
                Err(error) => *error.0,
            };
        let Some(node) = root.get_mut(&keys).filter(|node| !node.is_spoilt()) else { break };
        findings.set_aside(node, &keys, problem);
        if let Some(meant) = meant {
            findings.excuse([&keys[..keys.len() - 1], &[meant.to_owned()]].concat());
        }
    }
    findings.excuse(Vec::new());
    T::default()
}

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.problem)]
pub struct Error(Box<Fault>);

#[derive(Debug)]
struct Fault {
    problem: Problem,
    /// The path of the part at fault.
    keys: Vec<String>,
    /// The key that an unknown one was probably meant to be.
    meant: Option<&'static str>,
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self(Box::new(Fault { problem, keys: Vec::new(), meant: None }))
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Problem::invalid(message).into()
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("the key `{field}` is missing"))
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Problem::invalid(format!("`{word}` is not one of the choices")).help(suggestion(word, known)).into()
    }
}

fn suggestion(word: &str, known: &[&'static str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("use one of `{}`", known.join("`, `")),
    }
}

#[derive(Clone)]
struct Located<'a> {
    node: &'a Node,
    /// As it is shown, and as it is looked up.
    path: String,
    keys: Vec<String>,
}

impl<'a> Located<'a> {
    /// The innermost value that an error passes through gives it its place.
    fn locate<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|Error(mut fault)| {
            if fault.problem.place.is_none() {
                if !self.path.is_empty() {
                    fault.problem.message = format!("`{}`: {}", self.path, fault.problem.message);
                }
                fault.problem.place = Some(self.node.place.clone());
                fault.keys.clone_from(&self.keys);
            }
            Error(fault)
        })
    }

    fn child(&self, key: &str, node: &'a Node) -> Self {
        let path = match self.node.value {
            Value::List(_) => format!("{}[{key}]", self.path),
            _ if self.path.is_empty() => key.to_owned(),
            _ => format!("{}.{key}", self.path),
        };
        Self { node, path, keys: [&self.keys[..], &[key.to_owned()]].concat() }
    }

    /// In `{password: a,b}` and `{password:ab}`, part of the secret is a key with no value.
    fn refuse_stray_secret(&self) -> Result<(), Error> {
        let Value::Map(entries) = &self.node.value else { return Ok(()) };
        let has_secret =
            entries.iter().any(|entry| ["password", "secret", "token"].iter().any(|it| entry.key.contains(it)));
        let Some(stray) = entries.iter().find(|entry| has_secret && entry.node.is_null()) else { return Ok(()) };
        let problem = Problem::invalid(format!("`{}` has a key with no value", self.path))
            .at(stray.place.clone())
            .help("put a space after each `:`, and quotes around a secret");
        Err(Error(Box::new(Fault { problem, keys: self.child(&stray.key, &stray.node).keys, meant: None })))
    }

    /// It never shows the value, which may be a secret.
    fn expected<T>(&self, what: &str) -> Result<T, Error> {
        let found = match self.node.value {
            _ if self.node.is_null() => ", but it is empty",
            Value::List(_) => ", not a list",
            Value::Map(_) => ", not a map",
            _ => "",
        };
        let subject = if self.path.is_empty() { "this".to_owned() } else { format!("`{}`", self.path) };
        let problem = Problem::invalid(format!("{subject} must be {what}{found}")).at(self.node.place.clone());
        Err(Error(Box::new(Fault { problem, keys: self.keys.clone(), meant: None })))
    }
}

/// The entries of a map, or the items of a list with empty keys.
struct Children<I: Iterator>(Peekable<I>);

impl<'de, 'a, I: Iterator<Item = (&'a str, Located<'a>)>> de::SeqAccess<'de> for Children<I> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        // Located here too, because a type that checks its text does so after the deserializer has returned.
        self.0.next().map(|(_, child)| child.locate(seed.deserialize(child.clone()))).transpose()
    }
}

impl<'de, 'a, I: Iterator<Item = (&'a str, Located<'a>)>> de::MapAccess<'de> for Children<I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.0.peek().map(|(key, _)| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        de::SeqAccess::next_element_seed(self, seed)?.ok_or_else(|| de::Error::custom("a value is missing"))
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.node.text().and_then(|text| text.parse().ok()) {
                Some(number) => visitor.visit_i64(number).map_err(|_: Error| {
                    Error::from(Problem::invalid(format!("{number} is out of range")).help("use a positive number, not too large"))
                }),
                None => self.expected("a whole number"),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Located<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.value {
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            _ => self.deserialize_string(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.text() {
            Some(text) => self.locate(visitor.visit_str(text)),
            None => self.expected("text"),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.node.as_bool().map_or_else(|| self.expected("`true` or `false`"), |boolean| visitor.visit_bool(boolean))
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number = self.node.text().and_then(|text| text.parse().ok());
        number.map_or_else(|| self.expected("a number, as in 0.5"), |number| visitor.visit_f64(number))
    }

    whole_numbers!(deserialize_i32 deserialize_i64 deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        if name != JSON && name != VERBATIM {
            return visitor.visit_newtype_struct(self);
        }
        let mut json = String::new();
        match self.node.text().filter(|_| name == VERBATIM) {
            Some(text) => json = serde_json::Value::from(text).to_string(),
            None => self.node.write_json(&mut json),
        }
        visitor.visit_newtype_struct(json.into_deserializer())
    }

    /// One value stands for a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Value::Map(_) = self.node.value {
            return self.expected("a list");
        }
        let items = self.node.items().map(|(index, node)| self.child(&index.to_string(), node));
        let items = items.chain(self.node.text().map(|_| self.clone()));
        self.locate(visitor.visit_seq(Children(items.map(|item| ("", item)).peekable())))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = match &self.node.value {
            Value::Map(entries) => entries,
            _ if self.node.is_null() || self.node.is_spoilt() => &[][..],
            _ => return self.expected("a map of keys and values"),
        };
        self.refuse_stray_secret()?;
        let entries = entries.iter().filter(|entry| !entry.node.is_spoilt());
        let entries = entries.map(|entry| (entry.key.as_str(), self.child(&entry.key, &entry.node)));
        self.locate(visitor.visit_map(Children(entries.peekable())))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.refuse_stray_secret()?;
        if let Value::Map(entries) = &self.node.value
            && let Some(entry) =
                entries.iter().find(|entry| !known.contains(&entry.key.as_str()) && !entry.node.is_spoilt())
        {
            let Located { path, keys, .. } = self.child(&entry.key, &entry.node);
            let problem = Problem::invalid(format!("unknown key `{path}`"))
                .at(entry.place.clone())
                .help(suggestion(&entry.key, known));
            return Err(Error(Box::new(Fault { problem, keys, meant: nearest(&entry.key, known.iter().copied()) })));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, known: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.node.text() {
            Some(text) => self.locate(visitor.visit_enum(text.into_deserializer())),
            None => self.expected(&format!("one of `{}`", known.join("`, `"))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 f32 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

//! `builtin:map`: rewrites a record by expressions, each of which sees it as it arrived.

mod settings;

use std::borrow::Cow;

use wasm_router_expression::Scope;
use wasm_router_sdk::codec::{Data, Format};
use wasm_router_sdk::{Config, Context, Edits, Module, Record, Result, Verdict, bail};

use self::settings::{Mapping, Rule};

wasm_router_sdk::export!(
    impl Module for Mapping {
        fn configure(config: &Config) -> Result<Self> {
            Self::compile(config)
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let scope = self.values.scope(record);
            if let Some(when) = &self.when
                && !self.cel.matches(&when.expression, &scope).context("when")?
            {
                return Ok(Verdict::Keep);
            }
            let whole = Rewrite { mapping: self, record, scope: &scope, item: None };
            let Some(for_each) = &self.for_each else { return Ok(whole.edits()?.into()) };
            match whole.evaluate(for_each)?.as_deref() {
                None => Ok(Verdict::Discard),
                Some(Data::List(items)) => {
                    let copies = items.iter().map(|item| Rewrite { item: Some(item), ..whole }.edits());
                    Ok(Verdict::Emit(copies.collect::<Result<_>>()?))
                }
                Some(other) => bail!("for_each: it gives {}, and not a list", other.kind()),
            }
        }
    }
);

/// The making of one copy.
#[derive(Clone, Copy)]
struct Rewrite<'a, 'r> {
    mapping: &'a Mapping,
    record: &'a Record<'r>,
    scope: &'a Scope<'r>,
    item: Option<&'a Data<'a>>,
}

impl<'a> Rewrite<'a, '_> {
    /// `None` changes nothing: there is no such rule, or it gives an optional that holds nothing.
    fn evaluate(self, rule: impl Into<Option<&'a Rule>>) -> Result<Option<Cow<'a, Data<'a>>>> {
        let Some(rule) = rule.into() else { return Ok(None) };
        self.mapping.cel.evaluate(&rule.expression, self.scope, self.item).with_context(|| rule.key.clone())
    }

    fn edits(self) -> Result<Edits> {
        let (mapping, mut edits) = (self.mapping, Edits::new());
        let topic = self.evaluate(&mapping.topic)?;
        let mut destination = self.record.destination();
        match topic.as_deref() {
            None | Some(Data::Null) => {}
            Some(Data::Text(topic)) => (edits, destination) = (edits.topic(&**topic), Some(&**topic)),
            Some(other) => bail!("topic: it gives {}, and not text", other.kind()),
        }
        match self.evaluate(&mapping.key)?.as_deref() {
            None => {}
            Some(Data::Null) => edits = edits.clear_key(),
            Some(key) => edits = edits.key(self.encode(key, destination, "key").context("key")?),
        }
        if let Some(hashed) = self.evaluate(&mapping.partition_by)?.filter(|hashed| **hashed != Data::Null) {
            edits = edits.partition_by(self.encode(&hashed, destination, "key").context("partition_by")?);
        }
        match self.evaluate(&mapping.timestamp)?.as_deref() {
            None | Some(Data::Null) => {}
            Some(Data::Number(number)) if let Some(milliseconds) = number.as_i64() => {
                edits = edits.timestamp(milliseconds);
            }
            Some(other) => bail!("timestamp: it gives {}, and not a time or whole milliseconds", other.kind()),
        }
        for (name, rule) in &mapping.headers {
            match self.evaluate(rule)?.as_deref() {
                None => {}
                Some(Data::Null) => edits = edits.remove_header(name),
                Some(data) => edits = edits.set_header(name, data.to_bytes()),
            }
        }
        Ok(match self.new_value()?.as_deref() {
            None => edits,
            Some(whole) if mapping.value.is_none() => edits.value(self.in_format(whole, destination, "value")?),
            Some(Data::Null) if self.item == Some(&Data::Null) => {
                bail!("value: an element is null, which would delete its key; filter it out in `for_each`")
            }
            Some(Data::Null) => edits.clear_value(),
            Some(value) => edits.value(self.encode(value, destination, "value").context("value")?),
        })
    }

    /// `None` if its bytes stay.
    fn new_value(self) -> Result<Option<Cow<'a, Data<'a>>>> {
        let Mapping { values, output, value, set, remove, .. } = self.mapping;
        let (given, converts) = (self.evaluate(value)?, output.format() != values.codec().format());
        let mut is_changed = given.is_some();
        if !is_changed && (self.record.is_tombstone() || (set.is_empty() && remove.is_empty() && !converts)) {
            return Ok(None);
        }
        let mut data = match (given, value) {
            (Some(given), _) => given,
            (None, None) => Cow::Borrowed(&self.scope.value()?.data),
            // The scope holds only the fields that the expressions name.
            (None, Some(_)) => Cow::Owned(values.codec().decode(self.record.value().unwrap_or_default())?.data),
        };
        is_changed |= converts;
        for (path, rule) in set {
            if data.to_mut().has_parent_of(path).context("set")?
                && let Some(field) = self.evaluate(rule)?
            {
                data.to_mut().set(path, field.into_owned())?;
                is_changed = true;
            }
        }
        for path in remove {
            is_changed |= data.to_mut().remove(path).context("remove")?.is_some();
        }
        Ok(is_changed.then_some(data))
    }

    /// `part` is `key` or `value`, as in a subject's name.
    fn encode(self, data: &Data<'_>, destination: Option<&str>, part: &str) -> Result<Vec<u8>> {
        match data {
            Data::Text(_) | Data::Bytes(_) => Ok(data.to_bytes().into_owned()),
            _ => self.in_format(data, destination, part),
        }
    }

    fn in_format(self, data: &Data<'_>, destination: Option<&str>, part: &str) -> Result<Vec<u8>> {
        let Mapping { values, output, .. } = self.mapping;
        if output.format() != Format::Avro {
            return output.encode(data);
        }
        let has_schema = part == "value" && values.codec().format() == Format::Avro;
        let like = if has_schema { self.scope.value()?.avro.as_ref() } else { None };
        output.encode_for(data, like, destination.map(|topic| format!("{topic}-{part}")).as_deref())
    }
}

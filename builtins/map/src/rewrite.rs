//! Makes one copy of a record.

use std::borrow::Cow;

use wasm_router_expression::{Evaluator, Locals, Scope};
use wasm_router_sdk::codec::{Data, Decoded, Encoded, Format, Part, Target};
use wasm_router_sdk::{Context, Edits, Record, Result, bail};

use crate::output::is_raw;
use crate::settings::{Mapping, Rule};

#[derive(Clone, Copy)]
pub struct Rewrite<'a, 's, 'r> {
    pub mapping: &'a Mapping,
    pub record: &'a Record<'r>,
    pub scope: &'a Scope<'r>,
    pub evaluator: &'a Evaluator<'s, 'r>,
    pub item: Option<&'a Data<'a>>,
    /// What the copies of a split start from, where that is not the whole value.
    pub template: Option<&'a Data<'a>>,
}

/// Debezium's stand-in for a large column that has not changed. Masked, it would pass for the column's new value.
fn is_unavailable(data: &Data<'_>) -> bool {
    const PLACEHOLDER: &[u8] = b"__debezium_unavailable_value";
    match data.plain() {
        Data::List(items) => matches!(&items[..], [only] if is_unavailable(only)),
        _ => is_raw(data) && *data.to_bytes() == *PLACEHOLDER,
    }
}

impl<'a> Rewrite<'a, '_, '_> {
    /// `None` changes nothing: there is no such rule, or it gives an optional that holds nothing.
    pub fn evaluate(self, rule: impl Into<Option<&'a Rule>>) -> Result<Option<Cow<'a, Data<'a>>>> {
        let Some(rule) = rule.into() else { return Ok(None) };
        let locals = Locals { item: self.item, current: None };
        self.evaluator.evaluate(&rule.expression, locals).with_context(|| rule.key.clone())
    }

    pub fn edits(self) -> Result<Edits> {
        let (mapping, mut edits) = (self.mapping, Edits::new());
        let topic = self.evaluate(&mapping.topic)?;
        let mut destination = self.record.destination();
        match topic.as_deref().map(Data::plain) {
            None | Some(Data::Null) => {}
            Some(Data::Text(topic)) => (edits, destination) = (edits.topic(&**topic), Some(&**topic)),
            Some(other) => bail!("topic: it gives {}, and not text", other.kind()),
        }
        edits = self.with_key(edits, destination)?;
        if let Some(hashed) = self.evaluate(&mapping.partition_by)?.filter(|hashed| **hashed != Data::Null) {
            edits = edits.partition_by(self.encode_key(&hashed, destination).context("partition_by")?.bytes);
        }
        match self.evaluate(&mapping.timestamp)?.as_deref().map(Data::plain) {
            None | Some(Data::Null) => {}
            Some(time) if let Some(milliseconds) = time.milliseconds_since_1970() => {
                edits = edits.timestamp(milliseconds)
            }
            Some(Data::Number(number)) if let Some(milliseconds) = number.as_i64() => {
                edits = edits.timestamp(milliseconds)
            }
            Some(other) => bail!("timestamp: it gives {}, and not a time or whole milliseconds", other.kind()),
        }
        // Before the headers, so that the config has the last word on the one that names the value's schema.
        edits = self.with_value(edits, destination)?;
        for (name, rule) in &mapping.headers {
            match self.evaluate(rule)?.as_deref() {
                None => {}
                Some(Data::Null) => edits = edits.remove_header(name),
                Some(data) => edits = edits.set_header(name, data.to_bytes()),
            }
        }
        Ok(edits)
    }

    fn with_key(self, edits: Edits, destination: Option<&str>) -> Result<Edits> {
        let key = match (self.evaluate(&self.mapping.key)?, self.record.key()) {
            (Some(key), _) => key,
            (None, Some(_))
                if self.mapping.key_output.converts
                    && let Some(key) = self.scope.key() =>
            {
                Cow::Borrowed(&key?.data)
            }
            (None, _) => return Ok(edits),
        };
        Ok(match &*key {
            Data::Null => edits.replace(self.record, Part::Key, None),
            key => edits.rewrite(self.record, self.encode_key(key, destination).context("key")?),
        })
    }

    fn encode_key(self, key: &Data<'_>, destination: Option<&str>) -> Result<Encoded> {
        let source = self.scope.key().and_then(Result::ok);
        self.mapping.key_output.write_key(key, source, Target::key(destination))
    }

    fn with_value(self, edits: Edits, destination: Option<&str>) -> Result<Edits> {
        let Mapping { output, value, top_level_names, .. } = self.mapping;
        if let Some(names) = top_level_names
            && let source @ Decoded { data: Data::Map(_), .. } = self.scope.value()?
        {
            return self.with_top_level_fields(edits, source, names);
        }
        let Some(data) = self.new_value()? else { return Ok(edits) };
        let target = Target::value(destination);
        let encoded = match &*data {
            data if value.is_none() => output.codec.write(data, &self.scope.value()?.origin, target)?,
            Data::Null if self.item == Some(&Data::Null) => {
                bail!("value: an element is null, which would delete its key; filter it out in `for_each`")
            }
            Data::Null => return Ok(edits.replace(self.record, Part::Value, None)),
            raw if is_raw(raw) => output.write_raw(raw, self.source().ok().flatten(), target).context("value")?,
            data => output.write(data, self.source()?, target.piece(self.item.is_some())).context("value")?,
        };
        Ok(edits.rewrite(self.record, encoded))
    }

    fn with_top_level_fields(self, edits: Edits, source: &Decoded<'_>, names: &[String]) -> Result<Edits> {
        let mut fields = Vec::with_capacity(names.len());
        for (name, (_, rule)) in names.iter().zip(&self.mapping.set) {
            fields.extend(self.evaluate(rule)?.map(|data| (name.as_str(), data)));
        }
        if fields.is_empty() {
            return Ok(edits);
        }
        let encoded = self.mapping.output.codec.write_with_fields(source, &fields, Part::Value);
        Ok(edits.rewrite(self.record, encoded.context("set: the value is not a JSON object")?))
    }

    /// The value as it was read, if that bears on how its replacement is written. Else it need not be readable at all.
    fn source(self) -> Result<Option<&'a Decoded<'a>>> {
        let Mapping { values, output, .. } = self.mapping;
        Ok(match (values.codec().format(), output.codec.format()) {
            (from, to) if from.has_schemas() && to.has_schemas() => Some(self.scope.value()?),
            (Format::Json, Format::Json) if self.is_framed() => self.scope.value().ok(),
            _ => None,
        })
    }

    fn is_framed(self) -> bool {
        self.record.value().is_some_and(|bytes| bytes.starts_with(&[0]))
    }

    /// `None` if its bytes stay.
    fn new_value(self) -> Result<Option<Cow<'a, Data<'a>>>> {
        let Mapping { values, output, value, set, replace, remove, .. } = self.mapping;
        let given = self.evaluate(value)?;
        let converts =
            output.converts || (output.is_named && output.codec.format() == Format::Json && self.is_framed());
        let edits_fields = !set.is_empty() || !replace.is_empty() || !remove.is_empty();
        if given.is_none() && (self.record.is_tombstone() || !(edits_fields || converts)) {
            return Ok(None);
        }
        let is_new = given.is_some() || converts;
        let mut data = match (given, value) {
            (Some(mut given), _) => {
                if !is_raw(&given)
                    && *given != Data::Null
                    && let Some(source) = self.source()?
                {
                    given.to_mut().assume_types_of(&source.data);
                }
                given
            }
            (None, None) => Cow::Borrowed(self.template.unwrap_or(&self.scope.value()?.data)),
            // The scope holds only the fields that the expressions name.
            (None, Some(_)) => Cow::Owned(values.codec().read(self.record, Part::Value)?.data),
        };
        let is_edited = self.edit_fields(&mut data)?;
        Ok((is_new || is_edited).then_some(data))
    }

    /// The value with null in the fields that every copy removes, or else each copy of a split would cost the whole list.
    pub fn make_template(self) -> Option<Data<'a>> {
        let Mapping { value, set, replace, remove, .. } = self.mapping;
        if value.is_some() || remove.is_empty() {
            return None;
        }
        let mut template = self.scope.value().ok()?.data.clone();
        for selector in remove {
            let all = set.iter().chain(replace).map(|(selector, _)| selector).chain(remove);
            if all.filter(|other| other.may_overlap(selector)).count() == 1 {
                for place in selector.places(&template).ok()? {
                    if template.at(&place).is_some() {
                        template.put(selector, &place, Data::Null);
                    }
                }
            }
        }
        Some(template)
    }

    /// Returns whether any field changed.
    fn edit_fields(self, data: &mut Cow<'a, Data<'a>>) -> Result<bool> {
        let Mapping { set, replace, remove, watch, .. } = self.mapping;
        let mut is_changed = false;
        for (selector, rule) in set {
            let places = selector.places(data).context("set")?;
            if !places.is_empty()
                && let Some(field) = self.evaluate(rule)?
            {
                for place in &places {
                    data.to_mut().put(selector, place, Data::clone(&field));
                }
                is_changed = true;
            }
        }
        watch.borrow_mut().observe_all(data);
        for (selector, rule) in replace {
            for place in selector.required_places(data).context("replace")? {
                let Some(current) =
                    data.at(&place).filter(|current| **current != Data::Null && !is_unavailable(current))
                else {
                    continue;
                };
                let field = self.replacement(rule, current).with_context(|| rule.key.clone())?;
                data.to_mut().put(selector, &place, field);
                is_changed = true;
            }
        }
        let mut removed = Vec::new();
        for selector in remove {
            removed
                .extend(selector.places(data).context("remove")?.into_iter().filter(|place| data.at(place).is_some()));
        }
        if !removed.is_empty() {
            data.to_mut().remove_all(removed);
            is_changed = true;
        }
        Ok(is_changed)
    }

    fn replacement(self, rule: &Rule, current: &Data<'_>) -> Result<Data<'static>> {
        let field = self.evaluator.evaluate(&rule.expression, Locals { item: self.item, current: Some(current) })?;
        let field = field.context("it gives nothing, which would leave the field as it is; end it with `orValue()`")?;
        Ok(field.into_owned().into_owned())
    }
}

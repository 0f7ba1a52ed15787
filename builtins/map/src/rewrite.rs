//! Makes one copy of a record.

use std::borrow::Cow;

use wasm_router_expression::{Evaluator, Locals, Scope};
use wasm_router_sdk::codec::{Data, Decoded, Format};
use wasm_router_sdk::{Context, Edits, Record, Result, bail, schemas};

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

fn is_raw(data: &Data<'_>) -> bool {
    matches!(data.plain(), Data::Text(_) | Data::Bytes(_))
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
        match self.evaluate(&mapping.key)?.as_deref() {
            None => {}
            Some(Data::Null) => edits = edits.rewrite_key(self.record, None),
            Some(key) => {
                edits = edits.rewrite_key(self.record, Some(self.encode_key(key, destination).context("key")?))
            }
        }
        if let Some(hashed) = self.evaluate(&mapping.partition_by)?.filter(|hashed| **hashed != Data::Null) {
            edits = edits.partition_by(self.encode_key(&hashed, destination).context("partition_by")?);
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

    fn with_value(self, edits: Edits, destination: Option<&str>) -> Result<Edits> {
        let Mapping { output, names_output, value, .. } = self.mapping;
        let Some(data) = self.new_value()? else { return Ok(edits) };
        let subject = || destination.map(|topic| format!("{topic}-value"));
        let bytes = match &*data {
            Data::Null if value.is_some() && self.item == Some(&Data::Null) => {
                bail!("value: an element is null, which would delete its key; filter it out in `for_each`")
            }
            Data::Null if value.is_some() => None,
            raw if value.is_some() && is_raw(raw) => Some(self.encode_raw(raw, subject().as_deref()).context("value")?),
            // JSON that stays JSON stays in its schema, whether a frame or a header names that.
            data if output.format() == Format::Json && !names_output => {
                let is_part = value.is_some() && self.item.is_some();
                let is_edited =
                    value.is_none() && self.item.is_none() && self.mapping.values.codec().format() == Format::Json;
                let id = self.json_schema_id().filter(|_| !is_part);
                return Ok(edits.value(match self.record.value() {
                    Some(source) if is_edited => output.encode_edited(data, source, id)?,
                    _ => output.encode_framed(data, id)?,
                }));
            }
            data => {
                let like = self.avro_source()?.and_then(|source| source.avro.as_ref());
                let bytes = output.encode_for(data, like, subject().as_deref());
                Some(if value.is_some() { bytes.context("value")? } else { bytes? })
            }
        };
        Ok(edits.rewrite_value(self.record, bytes))
    }

    /// A value that `value` replaces need not be JSON at all.
    fn json_schema_id(self) -> Option<i32> {
        self.record.value().filter(|bytes| bytes.starts_with(&[0]))?;
        self.scope.value().ok()?.json_schema_id
    }

    /// The value as it was read, if it is Avro and is written as Avro.
    fn avro_source(self) -> Result<Option<&'a Decoded<'a>>> {
        let Mapping { values, output, .. } = self.mapping;
        let is_avro = values.codec().format() == Format::Avro && output.format() == Format::Avro;
        Ok(if is_avro { Some(self.scope.value()?) } else { None })
    }

    /// Text and bytes are written as they are, unless an Avro schema of just that is meant.
    fn encode_raw(self, data: &Data<'_>, subject: Option<&str>) -> Result<Vec<u8>> {
        let Mapping { output, names_output, .. } = self.mapping;
        if let Ok(Some(source)) = self.avro_source()
            && is_raw(&source.data)
        {
            return output.encode_for(data, source.avro.as_ref(), subject);
        }
        if output.format() != Format::Avro || !*names_output {
            return Ok(data.to_bytes().into_owned());
        }
        // Without a schema for values, `output_format` is meant for the key. Bytes may be Avro already.
        let has_schema = || subject.is_some_and(|subject| schemas::latest(subject).is_ok());
        let is_framed = matches!(data.plain(), Data::Bytes(bytes) if bytes.starts_with(&[0]));
        match output.encode_for(data, None, subject) {
            Err(_) if is_framed || !has_schema() => Ok(data.to_bytes().into_owned()),
            encoded => encoded,
        }
    }

    fn encode_key(self, key: &Data<'_>, destination: Option<&str>) -> Result<Vec<u8>> {
        if is_raw(key) {
            return Ok(key.to_bytes().into_owned());
        }
        self.mapping.output.encode_for(key, None, destination.map(|topic| format!("{topic}-key")).as_deref())
    }

    /// `None` if its bytes stay.
    fn new_value(self) -> Result<Option<Cow<'a, Data<'a>>>> {
        let Mapping { values, output, names_output, value, set, replace, remove, .. } = self.mapping;
        let given = self.evaluate(value)?;
        let converts = output.format() != values.codec().format() || (*names_output && self.json_schema_id().is_some());
        let edits_fields = !set.is_empty() || !replace.is_empty() || !remove.is_empty();
        if given.is_none() && (self.record.is_tombstone() || !(edits_fields || converts)) {
            return Ok(None);
        }
        let is_new = given.is_some() || converts;
        let mut data = match (given, value) {
            (Some(mut given), _) => {
                if !is_raw(&given)
                    && *given != Data::Null
                    && let Some(source) = self.avro_source()?
                {
                    given.to_mut().assume_types_of(&source.data);
                }
                given
            }
            (None, None) => Cow::Borrowed(self.template.unwrap_or(&self.scope.value()?.data)),
            // The scope holds only the fields that the expressions name.
            (None, Some(_)) => Cow::Owned(values.codec().decode(self.record.value().unwrap_or_default())?.data),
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
                let Some(current) = data.at(&place).filter(|current| **current != Data::Null) else { continue };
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

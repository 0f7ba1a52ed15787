//! Writes one Avro datum. What does not fit its type is refused, and never dropped or rounded.

use std::borrow::Cow;

use super::avro_schema::{Field, Meaning, Shape, Type, TypeId, Types};
use super::avro_union::Choices;
use super::{Data, Number, NumberKind, TextToBytes, decimal, logical};
use crate::scan::MAX_DEPTH;
use crate::{Context, Error, Result, anyhow, bail, ensure};

pub struct Writer<'s> {
    pub types: &'s Types,
    text_to_bytes: TextToBytes,
    /// In a schema's default, bytes are text with one character for each.
    pub is_in_default: bool,
    /// A default can hold its own record, without end.
    depth: u32,
    pub choices: Choices,
    /// A field was left out, and got its default or null.
    pub has_filled_in: bool,
    pub bytes: Vec<u8>,
}

fn misfit(data: &Data<'_>, kind: &Type) -> Error {
    anyhow!("{} is not of the type `{}`", data.kind(), kind.name.as_str())
}

impl<'s> Writer<'s> {
    pub fn new(types: &'s Types, text_to_bytes: TextToBytes, bytes: Vec<u8>) -> Self {
        let choices = Choices::default();
        Self { types, text_to_bytes, is_in_default: false, depth: 0, choices, has_filled_in: false, bytes }
    }

    pub fn write_all(&mut self, data: &Data<'_>) -> Result<()> {
        let root = &self.types[self.types.root];
        // Confluent's serializers give no length to bytes that are the whole value.
        let Shape::Binary { size: None, meaning } = root.shape else { return self.write(self.types.root, data) };
        let bytes = self.binary(data, None, meaning)?.ok_or_else(|| misfit(data, root))?;
        self.bytes.extend_from_slice(&bytes);
        Ok(())
    }

    pub fn write(&mut self, id: TypeId, data: &Data<'_>) -> Result<()> {
        ensure!(self.depth <= 3 * MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        let types = self.types;
        self.depth += 1;
        let written = self.write_as(&types[id], data);
        self.depth -= 1;
        written
    }

    fn write_as(&mut self, kind: &Type, data: &Data<'_>) -> Result<()> {
        let misfit = || misfit(data, kind);
        let own_type = data.own_type();
        let is_as_read = own_type.is_some_and(|own| own.own == kind.name.own);
        if let Some(own) = own_type.filter(|_| !is_as_read && kind.is_named())
            && own.union.as_ref().is_some_and(|branches| branches.contains(&kind.name.own))
        {
            bail!("the branch `{}` would become `{}`", own.as_str(), kind.name.as_str());
        }
        match (&kind.shape, data.plain()) {
            (Shape::Union(union), _) => {
                let (index, data) = self.choose(union, data)?;
                self.long(index as i64);
                self.write(union.branches[index], data)?;
            }
            (Shape::Null, Data::Null) => {}
            (Shape::Boolean, Data::Bool(boolean)) => self.bytes.push((*boolean).into()),
            (&Shape::Integer { is_long, time }, data) => {
                let number = logical::integer(data, time)?;
                self.long(number.filter(|&number| is_long || i32::try_from(number).is_ok()).ok_or_else(misfit)?);
            }
            (Shape::Float, Data::Number(number)) => {
                self.bytes.extend(number.to_float().context("a number would change as a `float`")?.to_le_bytes());
            }
            (Shape::Double, Data::Number(number)) => {
                self.bytes.extend(number.to_double().context("a number would change as a `double`")?.to_le_bytes());
            }
            // JSON has these as text.
            (Shape::Float | Shape::Double, Data::Text(text)) if matches!(&**text, "NaN" | "Infinity" | "-Infinity") => {
                self.write_as(kind, &text.parse::<f64>()?.into())?;
            }
            (Shape::String { is_uuid }, Data::Text(text)) => {
                let is_checked = *is_uuid && !is_as_read && !self.is_in_default;
                ensure!(!is_checked || uuid(text).is_some(), "the text is not a UUID");
                self.counted(text.as_bytes());
            }
            (&Shape::Binary { size, meaning }, _) => match (self.binary(data, size, meaning)?, size) {
                (Some(bytes), None) => self.counted(&bytes),
                (Some(bytes), Some(size)) if bytes.len() == size => self.bytes.extend_from_slice(&bytes),
                _ => return Err(misfit()),
            },
            (Shape::Enum(symbols), Data::Text(text)) => {
                self.long(symbols.iter().position(|symbol| symbol == text).ok_or_else(misfit)? as i64);
            }
            (Shape::Record(fields), Data::Map(entries)) => self.record(kind, fields, entries)?,
            (Shape::Array(kind), Data::List(items)) => self.block(items, |writer, item| writer.write(*kind, item))?,
            (Shape::Map(kind), Data::Map(entries)) => self.block(entries, |writer, (name, data)| {
                writer.counted(name.as_bytes());
                writer.write(*kind, data)
            })?,
            _ => return Err(misfit()),
        }
        Ok(())
    }

    fn record(&mut self, record: &Type, fields: &[Field], entries: &[(Cow<'_, str>, Data<'_>)]) -> Result<()> {
        let mut found = 0;
        for field in fields {
            // They are usually in the schema's order.
            match entries.get(found).into_iter().chain(entries).find(|(given, _)| *given == field.name) {
                Some((_, data)) => {
                    found += 1;
                    self.write(field.kind, data).with_context(|| format!("in `{}`", field.name))?;
                }
                None => self.fill_in(field)?,
            }
        }
        if found < entries.len()
            && !self.is_in_default
            && let Some((extra, _)) = entries.iter().find(|(name, _)| fields.iter().all(|field| field.name != *name))
        {
            bail!("it has a field that `{}` does not: `{extra}`", record.name.as_str());
        }
        Ok(())
    }

    /// A default that does not fit its own type counts as none.
    fn fill_in(&mut self, field: &Field) -> Result<()> {
        self.has_filled_in = true;
        let (start, was_in_default) = (self.bytes.len(), std::mem::replace(&mut self.is_in_default, true));
        let is_written = field.default.iter().chain([&Data::Null]).any(|default| {
            self.bytes.truncate(start);
            self.write(field.kind, default).is_ok()
        });
        self.is_in_default = was_in_default;
        let usable = if field.default.is_some() { " that fits its type" } else { "" };
        ensure!(is_written, "`{}` is missing, and has no default{usable}", field.name);
        Ok(())
    }

    fn block<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T) -> Result<()>) -> Result<()> {
        if !items.is_empty() {
            self.long(items.len() as i64);
        }
        items.iter().try_for_each(|item| write(self, item))?;
        self.long(0);
        Ok(())
    }

    fn binary<'d>(&self, data: &'d Data<'_>, size: Option<usize>, meaning: Meaning) -> Result<Option<Cow<'d, [u8]>>> {
        Ok(match (data.plain(), meaning) {
            (Data::Text(text), _) if self.is_in_default => text.chars().map(|char| u8::try_from(char).ok()).collect(),
            (Data::Number(number), Meaning::Decimal { precision, scale }) => {
                Some(unscaled(number, precision, scale, size)?.into())
            }
            (_, Meaning::Decimal { .. }) => None,
            (Data::Text(text), Meaning::Uuid) if let Some(bytes) = uuid(text) => Some(bytes.to_vec().into()),
            (Data::Text(text), _) if self.text_to_bytes == TextToBytes::Base64 => Some(self.text_to_bytes.apply(text)?),
            (Data::Text(_), Meaning::Uuid) => bail!("the text is not a UUID"),
            (Data::Text(_) | Data::Bytes(_) | Data::Extension(..), _) => Some(data.to_bytes()),
            _ => None,
        })
    }

    fn long(&mut self, number: i64) {
        let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
        while zigzag >= 0x80 {
            self.bytes.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.bytes.push(zigzag as u8);
    }

    fn counted(&mut self, bytes: &[u8]) {
        self.long(bytes.len() as i64);
        self.bytes.extend(bytes);
    }
}

/// `size` is that of a `fixed`.
fn unscaled(number: &Number<'_>, precision: u32, scale: u32, size: Option<usize>) -> Result<Vec<u8>> {
    const SURE_DIGITS: usize = 15;
    let misfit = || format!("a number is not a decimal of {precision} digits, {scale} of them after the point");
    let is_sure = || number.significant_digit_count() <= SURE_DIGITS && number.as_f64().abs() < 1e15;
    ensure!(
        number.kind != NumberKind::Computed || is_sure(),
        "a number was computed as a double, which is sure of only {SURE_DIGITS} digits; round it, or compute with `decimal()`"
    );
    let exact = number.to_decimal().with_context(misfit)?;
    let scaled = decimal::at_scale(&exact, scale.into()).with_context(misfit)?;
    // Some writers ignore the precision, and what they wrote must be written back.
    let is_as_read =
        number.kind == NumberKind::Decimal { precision } && exact.fractional_digit_count() == i64::from(scale);
    ensure!(is_as_read || scaled.digits() <= u64::from(precision), misfit());
    let bytes = decimal::unscaled(scaled);
    let Some(size) = size else { return Ok(bytes) };
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 };
    Ok([vec![sign; size.checked_sub(bytes.len()).with_context(misfit)?], bytes].concat())
}

/// The bytes of a UUID in its usual form, with hyphens.
fn uuid(text: &str) -> Option<[u8; 16]> {
    let has_form = text.len() == 36
        && text.bytes().enumerate().all(|(index, byte)| match index {
            8 | 13 | 18 | 23 => byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        });
    has_form.then(|| u128::from_str_radix(&text.replace('-', ""), 16).ok().map(u128::to_be_bytes))?
}

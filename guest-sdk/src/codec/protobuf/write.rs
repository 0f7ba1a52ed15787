//! Writes one Protobuf message. What does not fit its type is refused, and never dropped or rounded.

use std::borrow::Cow;

use prost_types::field_descriptor_proto::Type;

use super::types::{Field, Kind, Label, Message, Types};
use super::well_known::WellKnown;
use super::wire::{Wire, WireType, to_zigzag};
use crate::codec::{Data, Number, NumberKind, TextToBytes, Typed};
use crate::scan::MAX_DEPTH;
use crate::{Context, Error, Result, anyhow, bail, ensure};

pub struct Writer<'s> {
    pub types: &'s Types,
    pub text_to_bytes: TextToBytes,
}

impl Writer<'_> {
    pub fn message(&self, index: usize, data: &Data<'_>, depth: u32, bytes: &mut Vec<u8>) -> Result<()> {
        ensure!(depth <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        let message = &self.types[index];
        let is_as_read = data.own_type() == Some(&message.name);
        let expanded = message.well_known.filter(|_| !is_as_read).and_then(|well_known| well_known.expand(data));
        let mut given = vec![None; message.fields.len()];
        let mut give = |name: &str, data| {
            let lacks = || format!("it has a field that `{}` does not: `{name}`", message.name.as_str());
            given[message.position_named(name).with_context(lacks)?] = Some(data);
            Ok::<_, Error>(())
        };
        match (&expanded, data.plain()) {
            (Some(fields), _) => fields.iter().try_for_each(|(name, data)| give(name, &**data))?,
            (None, Data::Map(entries)) => entries.iter().try_for_each(|(name, data)| give(name, data))?,
            _ => return Err(self.misfit(data, Kind::Message(index))),
        }

        let mut chosen = vec![None; message.oneofs.len()];
        for position in message.positions_by_number() {
            let field = &message.fields[position];
            let Some(data) = given[position].filter(|data| **data != Data::Null || self.holds_null(field)) else {
                ensure!(field.label != Label::Required, "`{}` is missing, and is required", field.name);
                continue;
            };
            if let Some((oneof, other)) =
                field.oneof.and_then(|oneof| Some((oneof, chosen[oneof].replace(&field.name)?)))
            {
                bail!(
                    "it has both `{other}` and `{}` of the oneof `{}`; remove one",
                    field.name,
                    message.oneofs[oneof]
                );
            }
            self.field(field, data, depth, bytes).with_context(|| format!("in `{}`", field.name))?;
        }
        if let (Data::Typed(typed), None) = (data, &expanded)
            && typed.name == message.name
        {
            write_unknown_fields(message, typed, &given, bytes)?;
        }
        Ok(())
    }

    /// In any other field, null leaves it unset.
    fn holds_null(&self, field: &Field) -> bool {
        let is_value =
            matches!(field.kind, Kind::Message(index) if self.types[index].well_known == Some(WellKnown::Value));
        is_value && !field.label.is_repeated()
    }

    fn field(&self, field: &Field, data: &Data<'_>, depth: u32, bytes: &mut Vec<u8>) -> Result<()> {
        let counted = |inner: &[u8], bytes: &mut Vec<u8>| {
            Wire { bytes: inner, ..Wire::zero(WireType::Counted) }.put_field(field.number, bytes);
        };
        match (field.label, field.kind, data.plain()) {
            (Label::Map, Kind::Message(entry), Data::Map(entries)) => {
                for (name, data) in entries {
                    let (fields, mut inner) = (&self.types[entry].fields, Vec::new());
                    let key = map_key(fields[0].kind, name);
                    self.value(fields[0].kind, &key, depth + 1, |wire| wire.put_field(1, &mut inner))
                        .context("in a key")?;
                    self.value(fields[1].kind, data, depth + 1, |wire| wire.put_field(2, &mut inner))?;
                    counted(&inner, bytes);
                }
            }
            (Label::Repeated, kind, Data::List(items)) => {
                items
                    .iter()
                    .try_for_each(|item| self.value(kind, item, depth, |wire| wire.put_field(field.number, bytes)))?;
            }
            (Label::Packed, kind, Data::List(items)) => {
                let mut packed = Vec::new();
                items.iter().try_for_each(|item| self.value(kind, item, depth, |wire| wire.put(&mut packed)))?;
                if !packed.is_empty() {
                    counted(&packed, bytes);
                }
            }
            (Label::Map, ..) => bail!("{} is not a map", data.kind()),
            (Label::Repeated | Label::Packed, ..) => bail!("{} is not a list", data.kind()),
            (label, kind, _) => self.value(kind, data, depth, |wire| {
                if label != Label::Implicit || wire.bits != 0 || !wire.bytes.is_empty() {
                    wire.put_field(field.number, bytes);
                }
            })?,
        }
        Ok(())
    }

    fn value(&self, kind: Kind, data: &Data<'_>, depth: u32, put: impl FnOnce(Wire<'_>)) -> Result<()> {
        let (bits, bytes) = self.content(kind, data, depth)?;
        put(Wire { wire_type: kind.wire_type(), bits, bytes: &bytes });
        Ok(())
    }

    fn content<'d>(&self, kind: Kind, data: &'d Data<'_>, depth: u32) -> Result<(u64, Cow<'d, [u8]>)> {
        let bytes = match (kind, data.plain()) {
            (Kind::Message(index) | Kind::Group(index), _) => {
                let mut inner = Vec::new();
                self.message(index, data, depth + 1, &mut inner)?;
                inner.into()
            }
            (Kind::Scalar(Type::Bytes), Data::Text(text)) => self.text_to_bytes.apply(text)?,
            (Kind::Scalar(Type::String), Data::Text(_))
            | (Kind::Scalar(Type::Bytes), Data::Bytes(_) | Data::Extension(..)) => data.to_bytes(),
            (_, plain) => {
                return Ok((self.bits(kind, plain).ok_or_else(|| self.misfit(data, kind))?, Cow::Borrowed(&[])));
            }
        };
        Ok((0, bytes))
    }

    fn bits(&self, kind: Kind, data: &Data<'_>) -> Option<u64> {
        match (kind, data) {
            (Kind::Scalar(Type::Bool), Data::Bool(boolean)) => Some((*boolean).into()),
            (Kind::Enum(index), Data::Text(name)) => Some(i64::from(self.types.enums[index].number_of(name)?) as u64),
            (Kind::Enum(_), Data::Number(number)) => number_bits(Type::Int32, number),
            (Kind::Scalar(scalar), Data::Number(number)) => number_bits(scalar, number),
            // JSON has these as text.
            (Kind::Scalar(scalar @ (Type::Float | Type::Double)), Data::Text(text))
                if matches!(&**text, "NaN" | "Infinity" | "-Infinity") =>
            {
                number_bits(scalar, &Number::new(&**text, NumberKind::Plain))
            }
            _ => None,
        }
    }

    fn misfit(&self, data: &Data<'_>, kind: Kind) -> Error {
        let name = match kind {
            Kind::Enum(index) => self.types.enums[index].name.clone(),
            Kind::Message(index) | Kind::Group(index) => self.types[index].name.as_str().to_owned(),
            Kind::Scalar(_) => kind.scalar_name().unwrap_or_default(),
        };
        anyhow!("{} is not of the type `{name}`", data.kind())
    }
}

fn number_bits(scalar: Type, number: &Number<'_>) -> Option<u64> {
    let int = || number.as_i64().filter(|&number| i32::try_from(number).is_ok());
    match scalar {
        Type::Float => Some(number.to_float()?.to_bits().into()),
        Type::Double => Some(number.to_double()?.to_bits()),
        Type::Int32 | Type::Sfixed32 => Some(int()? as u64),
        Type::Int64 | Type::Sfixed64 => Some(number.as_i64()? as u64),
        Type::Sint32 => int().map(to_zigzag),
        Type::Sint64 => number.as_i64().map(to_zigzag),
        Type::Uint32 | Type::Fixed32 => number.as_u64().filter(|&number| u32::try_from(number).is_ok()),
        Type::Uint64 | Type::Fixed64 => number.as_u64(),
        _ => None,
    }
}

fn map_key(kind: Kind, name: &str) -> Data<'_> {
    match kind {
        Kind::Scalar(Type::Bool) if let Ok(boolean) = name.parse() => Data::Bool(boolean),
        Kind::Scalar(Type::Bool | Type::String) => name.into(),
        _ if name.parse::<i128>().is_ok() => Data::Number(Number::new(name, NumberKind::Plain)),
        _ => name.into(),
    }
}

/// Only into the message that they came in, of which a newer version can name them.
fn write_unknown_fields(
    message: &Message,
    typed: &Typed<'_>,
    given: &[Option<&Data<'_>>],
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let mut rest = &typed.unknown_fields[..];
    while !rest.is_empty() {
        let start = rest;
        let (number, _) = Wire::take_field(&mut rest, 0)?;
        if message.position_of(number).is_none_or(|position| given[position].is_none()) {
            bytes.extend_from_slice(&start[..start.len() - rest.len()]);
        }
    }
    Ok(())
}

//! Reads one Protobuf message.

use std::borrow::Cow;

use prost_types::field_descriptor_proto::Type;

use super::types::{Field, Kind, Label, Message, Types};
use super::wire::{Wire, WireType, from_zigzag};
use crate::codec::data::{Entries, check_utf8};
use crate::codec::{Data, Number, NumberKind, Typed};
use crate::scan::{MAX_DEPTH, is_same};
use crate::{Context, Result, bail, ensure};

/// A field that is not written takes no bytes, so a few bytes could stand for billions of defaults.
const MOST_DEFAULTS: usize = 1_000_000;

pub struct Reader<'s> {
    types: &'s Types,
    fields_left: usize,
}

/// A field can be written any number of times, and in any order.
#[derive(Clone, Copy)]
struct Occurrence<'a> {
    position: usize,
    sequence: usize,
    wire: Wire<'a>,
}

impl<'s> Reader<'s> {
    /// With `names`, the other top-level fields are only checked.
    #[inline]
    pub fn read_all<'a>(
        types: &'s Types,
        message: usize,
        bytes: &'a [u8],
        names: Option<&'a [String]>,
    ) -> Result<Data<'a>> {
        let names = names.filter(|_| types[message].well_known.is_none());
        if let Some(names) = names {
            let mut entries = Vec::with_capacity(names.len());
            let add = |name: &'a str, data| entries.push((name.into(), data));
            if Self::single_fields(types, message, bytes, names, add).is_some() {
                return Ok(Data::Map(entries));
            }
        }
        Self::new(types, bytes).message(message, &[bytes], names, 0)
    }

    fn new(types: &'s Types, bytes: &[u8]) -> Self {
        Self { types, fields_left: bytes.len() + MOST_DEFAULTS }
    }

    /// Routing mostly wants fields that stand alone and are written once, which takes one pass and no list of
    /// occurrences. `None` for any other, and for a fault, which `entries` then explains.
    #[inline(always)]
    pub fn single_fields<'a>(
        types: &'s Types,
        message: usize,
        mut rest: &'a [u8],
        names: &'a [String],
        mut give: impl FnMut(&'a str, Data<'a>),
    ) -> Option<()> {
        let (mut reader, message) = (Self::new(types, rest), &types[message]);
        // A bit for each of the names.
        let mut missing = 1_u64.checked_shl(names.len() as u32).filter(|_| message.well_known.is_none())? - 1;
        while !rest.is_empty() {
            let (number, wire) = Wire::take_field(&mut rest, 0).ok()?;
            let Some(field) = message.position_of(number).map(|position| &message.fields[position]) else { continue };
            let Some(index) = index_among(names, field) else {
                reader.check(field, wire, 0).ok()?;
                continue;
            };
            if field.label.is_repeated() || field.oneof.is_some() || missing & 1 << index == 0 {
                return None;
            }
            check_wire_type(field, wire).ok()?;
            missing &= !(1 << index);
            give(&names[index], reader.value(field.kind, wire, 0).ok()?);
        }
        for field in message.fields.iter().take_while(|_| missing != 0) {
            if let Some(index) = index_among(names, field).filter(|index| missing & 1 << index != 0)
                && let Some(default) = reader.field(field, &[], 0).ok()?
            {
                give(&names[index], default);
            }
        }
        Some(())
    }

    /// A message that is written in several pieces is their merger.
    fn message<'a>(
        &mut self,
        index: usize,
        pieces: &[&'a [u8]],
        names: Option<&'a [String]>,
        depth: u32,
    ) -> Result<Data<'a>> {
        let message = &self.types[index];
        let (mut entries, unknown_fields) = self.entries(message, pieces, names, depth)?;
        if names.is_some() {
            return Ok(Data::Map(entries));
        }
        if let Some(simple) =
            message.well_known.filter(|_| unknown_fields.is_empty()).and_then(|it| it.simplify(&mut entries))
        {
            return Ok(simple);
        }
        Ok(Data::Typed(Box::new(Typed {
            name: message.name.clone(),
            data: Data::Map(entries),
            is_assumed: false,
            unknown_fields,
        })))
    }

    /// Also returns the fields that the schema does not name.
    fn entries<'a>(
        &mut self,
        message: &Message,
        pieces: &[&'a [u8]],
        names: Option<&'a [String]>,
        depth: u32,
    ) -> Result<(Entries<'a>, Vec<u8>)> {
        ensure!(depth <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        let fields_left = self.fields_left.checked_sub(message.fields.len());
        self.fields_left = fields_left.with_context(|| format!("it leaves over {MOST_DEFAULTS} fields unset"))?;
        let wanted = |field: &Field| names.and_then(|names| Some(names[index_among(names, field)?].as_str()));
        let count = names.map_or(message.fields.len(), <[_]>::len);
        let (mut found, mut unknown_fields) = (Vec::with_capacity(count), Vec::new());
        // For each `oneof`, the member that was written last, and since when it has been that one.
        let mut chosen = vec![(usize::MAX, 0); message.oneofs.len()];
        for mut rest in pieces.iter().copied() {
            while !rest.is_empty() {
                let start = rest;
                let (number, wire) = Wire::take_field(&mut rest, depth).with_context(|| place_of(message, start))?;
                let Some(position) = message.position_of(number) else {
                    unknown_fields.extend_from_slice(&start[..start.len() - rest.len()]);
                    continue;
                };
                let field = &message.fields[position];
                if let Some(oneof) = field.oneof.filter(|&oneof| chosen[oneof].0 != position) {
                    chosen[oneof] = (position, found.len());
                }
                if names.is_none() || wanted(field).is_some() {
                    found.push(Occurrence { position, sequence: found.len(), wire });
                } else {
                    self.check(field, wire, depth).with_context(|| format!("in `{}`", field.name))?;
                }
            }
        }
        if !found.is_sorted_by_key(|it| it.position) {
            found.sort_unstable_by_key(|it| (it.position, it.sequence));
        }

        let (mut entries, mut rest) = (Vec::with_capacity(count), &found[..]);
        for (position, field) in message.fields.iter().enumerate() {
            let name: Cow<'a, str> = match wanted(field) {
                Some(name) => name.into(),
                None if names.is_some() => continue,
                None => field.name.clone().into(),
            };
            let mut own;
            (own, rest) = rest.split_at(rest.iter().take_while(|it| it.position == position).count());
            if let Some((member, since)) = field.oneof.map(|oneof| chosen[oneof]) {
                own = &own[own.partition_point(|it| member != position || it.sequence < since)..];
            }
            let data = self.field(field, own, depth).with_context(|| format!("in `{}`", field.name))?;
            entries.extend(data.map(|data| (name, data)));
        }
        Ok((entries, unknown_fields))
    }

    /// `None` if it is not set.
    fn field<'a>(&mut self, field: &Field, occurrences: &[Occurrence<'a>], depth: u32) -> Result<Option<Data<'a>>> {
        occurrences.iter().try_for_each(|it| check_wire_type(field, it.wire))?;
        let wires = occurrences.iter().map(|it| it.wire);
        Ok(Some(match (field.label, field.kind, occurrences.last()) {
            (Label::Map, Kind::Message(entry), _) => {
                Data::map(wires.map(|wire| self.map_entry(entry, wire.bytes, depth)).collect::<Result<_>>()?)
            }
            (Label::Repeated | Label::Packed, kind, _) => {
                let mut items = Vec::with_capacity(occurrences.len());
                for wire in wires {
                    if wire.wire_type == kind.wire_type() {
                        items.push(self.value(kind, wire, depth)?);
                        continue;
                    }
                    let mut packed = wire.bytes;
                    while !packed.is_empty() {
                        items.push(self.value(kind, Wire::take(&mut packed, kind.wire_type())?, depth)?);
                    }
                }
                Data::List(items)
            }
            (_, Kind::Message(index) | Kind::Group(index), _) if occurrences.len() > 1 => {
                self.message(index, &wires.map(|wire| wire.bytes).collect::<Vec<_>>(), None, depth + 1)?
            }
            (_, kind, Some(last)) => self.value(kind, last.wire, depth)?,
            (Label::Implicit, kind, None) => self.value(kind, Wire::zero(kind.wire_type()), depth)?,
            (Label::Required, _, None) => bail!("it is missing, and is required"),
            (_, _, None) => return Ok(None),
        }))
    }

    /// A key that is a number or a boolean becomes its text.
    fn map_entry<'a>(&mut self, index: usize, bytes: &'a [u8], depth: u32) -> Result<(Cow<'a, str>, Data<'a>)> {
        let entry = &self.types[index];
        let mut parts = self.entries(entry, &[bytes], None, depth + 1)?.0.into_iter().map(|(_, data)| data);
        let key = match parts.next().unwrap_or(Data::Null) {
            Data::Text(text) => text,
            other => String::from_utf8(other.to_json())?.into(),
        };
        let kind = entry.fields[1].kind;
        Ok((key, parts.next().map_or_else(|| self.value(kind, Wire::zero(kind.wire_type()), depth + 1), Ok)?))
    }

    #[inline]
    fn value<'a>(&mut self, kind: Kind, Wire { bits, bytes, .. }: Wire<'a>, depth: u32) -> Result<Data<'a>> {
        let long = |digits: String| Data::Number(Number::new(digits, NumberKind::Long));
        Ok(match kind {
            Kind::Message(index) | Kind::Group(index) => self.message(index, &[bytes], None, depth + 1)?,
            // A newer writer can know more values.
            Kind::Enum(index) => match self.types.enums[index].name_of(bits as i32) {
                Some(name) => name.to_owned().into(),
                None => i64::from(bits as i32).into(),
            },
            Kind::Scalar(Type::String) => str::from_utf8(bytes).ok().context("a string is not UTF-8")?.into(),
            Kind::Scalar(Type::Bytes) => Data::Bytes(bytes.into()),
            Kind::Scalar(Type::Bool) => Data::Bool(bits != 0),
            Kind::Scalar(Type::Float) => f32::from_bits(bits as u32).into(),
            Kind::Scalar(Type::Double) => Data::double(f64::from_bits(bits)),
            Kind::Scalar(Type::Int32 | Type::Sfixed32) => i64::from(bits as i32).into(),
            Kind::Scalar(Type::Uint32 | Type::Fixed32) => i64::from(bits as u32).into(),
            Kind::Scalar(Type::Sint32) => from_zigzag((bits as u32).into()).into(),
            Kind::Scalar(Type::Sint64) => long(from_zigzag(bits).to_string()),
            Kind::Scalar(Type::Uint64 | Type::Fixed64) => long(bits.to_string()),
            Kind::Scalar(_) => long((bits as i64).to_string()),
        })
    }

    #[inline(always)]
    fn check(&self, field: &Field, wire: Wire<'_>, depth: u32) -> Result<()> {
        check_wire_type(field, wire)?;
        match field.kind {
            Kind::Scalar(Type::String) => check_utf8(wire.bytes),
            Kind::Message(index) | Kind::Group(index) => self.check_message(&self.types[index], wire.bytes, depth + 1),
            _ => Ok(()),
        }
    }

    fn check_message(&self, message: &Message, mut rest: &[u8], depth: u32) -> Result<()> {
        ensure!(depth <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        while !rest.is_empty() {
            let start = rest;
            let (number, wire) = Wire::take_field(&mut rest, depth).with_context(|| place_of(message, start))?;
            if let Some(field) = message.position_of(number).map(|position| &message.fields[position]) {
                self.check(field, wire, depth).with_context(|| format!("in `{}`", field.name))?;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn index_among(names: &[String], field: &Field) -> Option<usize> {
    // `position` would be a call for each field.
    for (index, name) in names.iter().enumerate() {
        if is_same(name.as_bytes(), field.name.as_bytes()) {
            return Some(index);
        }
    }
    None
}

/// Google's runtimes take such a field for an unknown one. Then a mask would miss it, and a route would see a default.
#[inline(always)]
fn check_wire_type(field: &Field, wire: Wire<'_>) -> Result<()> {
    let is_packed = || wire.wire_type == WireType::Counted && field.label.is_repeated() && field.kind.can_be_packed();
    ensure!(wire.wire_type == field.wire_type || is_packed(), "it is written as another type than its schema gives");
    Ok(())
}

/// For an error in the field that starts `bytes`.
#[cold]
fn place_of(message: &Message, mut bytes: &[u8]) -> String {
    let number = super::wire::varint(&mut bytes).ok().and_then(|tag| u32::try_from(tag >> 3).ok());
    match number.and_then(|number| message.position_of(number)) {
        Some(position) => format!("in `{}`", message.fields[position].name),
        None => "outside the fields that it names".to_owned(),
    }
}

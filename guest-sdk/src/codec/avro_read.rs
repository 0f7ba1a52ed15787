//! Reads one Avro datum.

use super::avro_schema::{Field, Meaning, Shape, TypeId, Types};
use super::data::check_utf8;
use super::logical::Time;
use super::{Data, Number, NumberKind, TypeName, decimal};
use crate::scan::{MAX_DEPTH, is_same};
use crate::{Context, Result, bail, ensure};

pub struct Reader<'s, 'a> {
    types: &'s Types,
    rest: &'a [u8],
    /// Nulls and empty records take no bytes, so a few bytes could claim billions of them.
    items_left: usize,
}

impl<'s, 'a> Reader<'s, 'a> {
    /// With `names`, the other fields of a record are only checked.
    pub fn read_all(types: &'s Types, bytes: &'a [u8], names: Option<&'a [String]>) -> Result<Data<'a>> {
        // Confluent's serializers give no length to bytes that are the whole value.
        if let Shape::Binary { size: None, meaning } = types[types.root].shape {
            return binary(bytes, meaning);
        }
        let mut reader = Self { types, rest: bytes, items_left: bytes.len() + 10_000 };
        let data = match (&types[types.root].shape, names) {
            (Shape::Record(fields), Some(names)) => reader.some_fields(fields, names)?,
            _ => reader.read(types.root, 0)?,
        };
        ensure!(reader.rest.is_empty(), "{} bytes follow its end", reader.rest.len());
        Ok(data)
    }

    fn some_fields(&mut self, fields: &[Field], names: &'a [String]) -> Result<Data<'a>> {
        let mut entries = Vec::with_capacity(names.len());
        for field in fields {
            let read = match names.iter().find(|name| is_same(name.as_bytes(), field.name.as_bytes())) {
                Some(name) => self.read(field.kind, 1).map(|data| entries.push((name.as_str().into(), data))),
                None => self.check(field.kind, 1),
            };
            read.with_context(|| format!("in `{}`", field.name))?;
        }
        Ok(Data::Map(entries))
    }

    /// Passes over a datum. The common types are passed with nothing built.
    #[inline(always)]
    fn check(&mut self, id: TypeId, depth: u32) -> Result<()> {
        match &self.types[id].shape {
            Shape::Integer { .. } => self.long().map(drop),
            Shape::Double => self.take(8).map(drop),
            Shape::String { .. } => check_utf8(self.bytes()?),
            _ => self.check_other(id, depth),
        }
    }

    fn check_other(&mut self, id: TypeId, depth: u32) -> Result<()> {
        ensure!(depth <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        let types = self.types;
        match &types[id].shape {
            Shape::Float => self.take(4).map(drop),
            Shape::Binary { size: Some(size), .. } => self.take(*size).map(drop),
            Shape::Binary { size: None, .. } => self.bytes().map(drop),
            Shape::Enum(symbols) => symbols.get(self.index()?).map(drop).context("an enum is out of range"),
            Shape::Union(union) => {
                let branch = *union.branches.get(self.index()?).context("a union has no such branch")?;
                self.check(branch, depth)
            }
            Shape::Record(fields) => fields.iter().try_for_each(|field| {
                self.check(field.kind, depth + 1).with_context(|| format!("in `{}`", field.name))
            }),
            Shape::Array(items) => self.blocks(|reader| reader.check(*items, depth + 1)).map(drop),
            Shape::Map(values) => {
                self.blocks(|reader| reader.text().and_then(|_| reader.check(*values, depth + 1))).map(drop)
            }
            _ => self.read(id, depth).map(drop),
        }
    }

    fn read(&mut self, id: TypeId, depth: u32) -> Result<Data<'a>> {
        ensure!(depth <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        let types = self.types;
        let kind = &types[id];
        let data = match &kind.shape {
            Shape::Null => Data::Null,
            Shape::Boolean => match self.take(1)? {
                [byte @ (0 | 1)] => Data::Bool(*byte == 1),
                _ => bail!("a boolean is neither true nor false"),
            },
            &Shape::Integer { is_long, time } => {
                let kind = time.map_or(if is_long { NumberKind::Long } else { NumberKind::Plain }, Time::number_kind);
                Data::Number(Number::new(self.long()?.to_string(), kind))
            }
            Shape::Float => f32::from_le_bytes(self.take(4)?.try_into()?).into(),
            Shape::Double => Data::double(f64::from_le_bytes(self.take(8)?.try_into()?)),
            Shape::String { is_uuid: false } => self.text()?.into(),
            // The name lets it be written back even if its writer put no UUID there.
            Shape::String { is_uuid: true } => Data::from(self.text()?).with_type(kind.name.clone()),
            Shape::Binary { size: Some(size), meaning } => binary(self.take(*size)?, *meaning)?,
            Shape::Binary { size: None, meaning } => binary(self.bytes()?, *meaning)?,
            Shape::Enum(symbols) => symbols.get(self.index()?).context("an enum is out of range")?.clone().into(),
            Shape::Union(union) => {
                let branch = *union.branches.get(self.index()?).context("a union has no such branch")?;
                match self.read(branch, depth)? {
                    data if union.names.is_none() || data == Data::Null => data,
                    data => data.with_type(TypeName { union: union.names.clone(), ..types[branch].name.clone() }),
                }
            }
            Shape::Record(fields) => {
                let fields = fields.iter().map(|field| {
                    let data = self.read(field.kind, depth + 1).with_context(|| format!("in `{}`", field.name))?;
                    Ok((field.name.clone().into(), data))
                });
                Data::Map(fields.collect::<Result<_>>()?)
            }
            Shape::Array(items) => Data::List(self.blocks(|reader| reader.read(*items, depth + 1))?),
            Shape::Map(values) => {
                Data::map(self.blocks(|reader| Ok((reader.text()?.into(), reader.read(*values, depth + 1)?)))?)
            }
        };
        Ok(if kind.is_named() { data.with_type(kind.name.clone()) } else { data })
    }

    fn blocks<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(items);
            } else if count < 0 {
                let _size_in_bytes = self.long()?;
            }
            let count = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
            self.items_left = self.items_left.checked_sub(count).context("it claims more items than it has bytes")?;
            for _ in 0..count {
                items.push(item(self)?);
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).context("it is cut short")
    }

    #[inline(always)]
    fn long(&mut self) -> Result<i64> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        bail!("an integer has more than 64 bits")
    }

    #[inline(always)]
    fn index(&mut self) -> Result<usize> {
        usize::try_from(self.long()?).ok().context("a length or an index is out of range")
    }

    #[inline(always)]
    fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.index()?;
        self.take(length)
    }

    fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).ok().context("a string is not UTF-8")
    }
}

fn binary(bytes: &[u8], meaning: Meaning) -> Result<Data<'_>> {
    match meaning {
        Meaning::Decimal { precision, scale } => decimal::read(bytes, scale.into(), NumberKind::Decimal { precision }),
        Meaning::Bytes | Meaning::Uuid => Ok(Data::Bytes(bytes.into())),
    }
}

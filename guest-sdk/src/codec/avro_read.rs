//! Reads one Avro datum.

use apache_avro::Schema as Type;
use apache_avro::schema::{InnerDecimalSchema, UuidSchema};
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use super::avro::{Branches, Place, Schema};
use super::{Data, Number};
use crate::scan::MAX_DEPTH;
use crate::{Context, Result, bail, ensure};

pub struct Reader<'s, 'a> {
    schema: &'s Schema,
    rest: &'a [u8],
    /// Nulls and empty records take no bytes, so a few bytes could claim billions of them.
    items_left: usize,
    pub branches: Branches,
}

impl<'s, 'a> Reader<'s, 'a> {
    pub fn new(schema: &'s Schema, bytes: &'a [u8]) -> Self {
        Self { schema, rest: bytes, items_left: bytes.len() + 10_000, branches: Branches::new() }
    }

    pub fn read_all(&mut self, kind: &Type) -> Result<Data<'a>> {
        let data = self.read(kind, Place::default(), 0)?;
        ensure!(self.rest.is_empty(), "{} bytes follow its end", self.rest.len());
        Ok(data)
    }

    fn read(&mut self, kind: &Type, place: Place, depth: u32) -> Result<Data<'a>> {
        ensure!(depth <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        Ok(match self.schema.resolve(kind)? {
            Type::Null => Data::Null,
            Type::Boolean => match self.take(1)? {
                [byte @ (0 | 1)] => Data::Bool(*byte == 1),
                _ => bail!("a boolean is neither true nor false"),
            },
            Type::Float => f32::from_le_bytes(self.take(4)?.try_into()?).into(),
            Type::Double => f64::from_le_bytes(self.take(8)?.try_into()?).into(),
            Type::String | Type::Uuid(UuidSchema::String) => self.text()?.into(),
            Type::Bytes | Type::BigDecimal | Type::Uuid(UuidSchema::Bytes) => Data::Bytes(self.bytes()?.into()),
            Type::Fixed(fixed) | Type::Duration(fixed) | Type::Uuid(UuidSchema::Fixed(fixed)) => {
                Data::Bytes(self.take(fixed.size)?.into())
            }
            Type::Decimal(decimal) => {
                let bytes = match &decimal.inner {
                    InnerDecimalSchema::Fixed(fixed) => self.take(fixed.size)?,
                    InnerDecimalSchema::Bytes => self.bytes()?,
                };
                let number = BigDecimal::new(BigInt::from_signed_bytes_be(bytes), decimal.scale as i64);
                Data::Number(Number(number.to_plain_string().into()))
            }
            Type::Enum(named) => named.symbols.get(self.index()?).context("an enum is out of range")?.clone().into(),
            Type::Union(union) => {
                let index = self.index()?;
                if union.variants().len() > 1 + usize::from(union.is_nullable()) {
                    self.branches.insert(place, index);
                }
                self.read(union.variants().get(index).context("a union has no such branch")?, place, depth)?
            }
            Type::Record(record) => {
                let fields = record.fields.iter().map(|field| {
                    Ok((field.name.clone().into(), self.read(&field.schema, place.then(&field.name), depth + 1)?))
                });
                Data::Map(fields.collect::<Result<_>>()?)
            }
            Type::Array(array) => {
                Data::List(self.blocks(|reader, index| reader.read(&array.items, place.then(index), depth + 1))?)
            }
            Type::Map(map) => Data::map(self.blocks(|reader, _| {
                let name = reader.text()?;
                Ok((name.into(), reader.read(&map.types, place.then(name), depth + 1)?))
            })?),
            // Integers, dates and times.
            _ => self.long()?.into(),
        })
    }

    fn blocks<T>(&mut self, mut item: impl FnMut(&mut Self, usize) -> Result<T>) -> Result<Vec<T>> {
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
                items.push(item(self, items.len())?);
            }
        }
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).context("it is cut short")
    }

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

    fn index(&mut self) -> Result<usize> {
        usize::try_from(self.long()?).ok().context("a length or an index is out of range")
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.index()?;
        self.take(length)
    }

    fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).ok().context("a string is not UTF-8")
    }
}

//! Writes one Avro datum. What does not fit its type is an error; nothing is dropped to make it fit.

use std::borrow::Cow;

use apache_avro::Schema as Type;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, RecordSchema, SchemaKind, UnionSchema, UuidSchema};
use bigdecimal::BigDecimal;

use super::avro::{Branches, Place, Schema};
use super::{Data, Number, json};
use crate::{Context, Error, Result, anyhow, bail, ensure};

pub struct Writer<'s> {
    schema: &'s Schema,
    branches: Option<&'s Branches>,
    /// A default spells bytes as text, one character for each.
    is_in_default: bool,
    /// A field was left out, and got its default or null.
    pub has_filled_in: bool,
    pub bytes: Vec<u8>,
}

impl<'s> Writer<'s> {
    pub fn new(schema: &'s Schema, branches: Option<&'s Branches>, bytes: Vec<u8>) -> Self {
        Self { schema, branches, is_in_default: false, has_filled_in: false, bytes }
    }

    pub fn write(&mut self, kind: &Type, data: &Data<'_>, place: Place) -> Result<()> {
        let kind = self.schema.resolve(kind)?;
        let misfit = || anyhow!("{} is not of the type {:?}", data.kind(), SchemaKind::from(kind));
        match (kind, data) {
            (Type::Union(union), _) => self.union(union, data, place)?,
            (Type::Null, Data::Null) => {}
            (Type::Boolean, Data::Bool(boolean)) => self.bytes.push((*boolean).into()),
            (Type::Int | Type::Date | Type::TimeMillis, Data::Number(number)) => {
                self.long(number.as_str().parse::<i32>().map_err(|_| misfit())?.into());
            }
            (
                Type::Long
                | Type::TimeMicros
                | Type::TimestampMillis
                | Type::TimestampMicros
                | Type::TimestampNanos
                | Type::LocalTimestampMillis
                | Type::LocalTimestampMicros
                | Type::LocalTimestampNanos,
                Data::Number(number),
            ) => self.long(number.as_i64().ok_or_else(misfit)?),
            (Type::Float, Data::Number(number)) => self.bytes.extend(number.as_str().parse::<f32>()?.to_le_bytes()),
            (Type::Double, Data::Number(number)) => self.bytes.extend(number.as_f64().to_le_bytes()),
            (Type::String | Type::Uuid(UuidSchema::String), Data::Text(text)) => self.counted(text.as_bytes()),
            (Type::Decimal(decimal), _) => {
                let bytes = match data {
                    Data::Number(number) => unscaled(number, decimal)?.into(),
                    _ => self.binary(data).filter(|_| self.is_in_default).ok_or_else(misfit)?,
                };
                match decimal.inner {
                    InnerDecimalSchema::Bytes => self.counted(&bytes),
                    InnerDecimalSchema::Fixed(_) => self.bytes.extend(&*bytes),
                }
            }
            (Type::Bytes | Type::BigDecimal | Type::Uuid(UuidSchema::Bytes), _) => {
                self.counted(&self.binary(data).ok_or_else(misfit)?);
            }
            (Type::Fixed(fixed) | Type::Duration(fixed) | Type::Uuid(UuidSchema::Fixed(fixed)), _) => {
                self.bytes.extend(&*self.binary(data).filter(|bytes| bytes.len() == fixed.size).ok_or_else(misfit)?);
            }
            (Type::Enum(named), Data::Text(text)) => {
                self.long(named.symbols.iter().position(|symbol| symbol == text).ok_or_else(misfit)? as i64);
            }
            (Type::Record(record), Data::Map(entries)) => self.record(record, entries, place)?,
            (Type::Array(array), Data::List(items)) => {
                self.block(items, |writer, index, item| writer.write(&array.items, item, place.then(index)))?;
            }
            (Type::Map(map), Data::Map(entries)) => self.block(entries, |writer, _, (name, data)| {
                writer.counted(name.as_bytes());
                writer.write(&map.types, data, place.then(&**name))
            })?,
            _ => return Err(misfit()),
        }
        Ok(())
    }

    fn union(&mut self, union: &UnionSchema, data: &Data<'_>, place: Place) -> Result<()> {
        let (variants, start) = (union.variants(), self.bytes.len());
        let earlier = self.branches.and_then(|branches| branches.get(&place)).filter(|&&index| index < variants.len());
        // These take what another branch would hold more exactly.
        let looseness = |index: usize| match variants[index] {
            Type::Float | Type::Bytes | Type::Fixed(_) => 2,
            Type::Double => 1,
            _ => 0,
        };
        let ranked = (0..3).flat_map(|rank| (0..variants.len()).filter(move |&index| looseness(index) == rank));
        let mut misfit: Option<Error> = None;
        for index in earlier.copied().into_iter().chain(ranked) {
            if matches!(variants[index], Type::Null) != (*data == Data::Null) {
                continue;
            }
            self.long(index as i64);
            let Err(error) = self.write(&variants[index], data, place) else { return Ok(()) };
            misfit.get_or_insert(error);
            self.bytes.truncate(start);
        }
        Err(misfit.unwrap_or_else(|| anyhow!("{} fits no branch of its union", data.kind())))
    }

    fn record(&mut self, record: &RecordSchema, entries: &[(Cow<'_, str>, Data<'_>)], place: Place) -> Result<()> {
        let mut found = 0;
        for field in &record.fields {
            let (name, place) = (&field.name, place.then(&field.name));
            // They are usually in the schema's order.
            let given = entries.get(found).into_iter().chain(entries).find(|(given, _)| given == name);
            found += usize::from(given.is_some());
            self.has_filled_in |= given.is_none();
            match (given, &field.default) {
                (Some((_, data)), _) => self.write(&field.schema, data, place),
                (None, Some(default)) => {
                    let was_in_default = std::mem::replace(&mut self.is_in_default, true);
                    let written =
                        self.write(&field.schema, &json::decode(default.to_string().as_bytes(), None)?, place);
                    self.is_in_default = was_in_default;
                    written
                }
                (None, None) if field.is_nullable() => self.write(&field.schema, &Data::Null, place),
                (None, None) => bail!("`{name}` is missing, and has no default"),
            }
            .with_context(|| format!("in `{name}`"))?;
        }
        ensure!(found == entries.len() || self.is_in_default, "it has a field that `{}` does not", record.name);
        Ok(())
    }

    fn block<T>(&mut self, items: &[T], write: impl Fn(&mut Self, usize, &T) -> Result<()>) -> Result<()> {
        if !items.is_empty() {
            self.long(items.len() as i64);
        }
        items.iter().enumerate().try_for_each(|(index, item)| write(self, index, item))?;
        self.long(0);
        Ok(())
    }

    fn binary<'d>(&self, data: &'d Data<'_>) -> Option<Cow<'d, [u8]>> {
        match data {
            Data::Text(text) if self.is_in_default => text.chars().map(|char| u8::try_from(char).ok()).collect(),
            Data::Text(_) | Data::Bytes(_) | Data::Extension(..) => Some(data.to_bytes()),
            _ => None,
        }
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

fn unscaled(number: &Number<'_>, decimal: &DecimalSchema) -> Result<Vec<u8>> {
    const MOST_ZEROS: u64 = 10_000;
    let (precision, scale) = (decimal.precision.get(), decimal.scale);
    let misfit = || anyhow!("a number is not a decimal of {precision} digits, {scale} of them after the point");
    let exact = number.as_str().parse::<BigDecimal>().ok();
    let exact = exact.filter(|exact| exact.fractional_digit_count().unsigned_abs() <= MOST_ZEROS).ok_or_else(misfit)?;
    let scaled = exact.with_scale(scale as i64);
    ensure!(scaled == exact && scaled.digits() <= precision as u64, misfit());
    let bytes = scaled.into_bigint_and_scale().0.to_signed_bytes_be();
    let InnerDecimalSchema::Fixed(fixed) = &decimal.inner else { return Ok(bytes) };
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 };
    Ok([vec![sign; fixed.size.checked_sub(bytes.len()).ok_or_else(misfit)?], bytes].concat())
}

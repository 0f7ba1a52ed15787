//! Converts a payload between Connect's JSON and the values that it stands for.

use std::sync::Arc;

use super::schema::{Shape, Type};
use crate::codec::TextToBytes::Base64;
use crate::codec::logical::{self, Time};
use crate::codec::{Data, NumberKind, decimal, json};
use crate::{Context, Result, bail};

/// What is not of its schema's type is left as it is, unless its meaning would be lost.
pub fn read(kind: &Arc<Type>, data: &mut Data<'_>, has_numeric_decimals: &mut bool) -> Result<()> {
    let decimal_kind =
        |precision: &Option<u32>| precision.map_or(NumberKind::Exact, |precision| NumberKind::Decimal { precision });
    match (&kind.shape, &mut *data) {
        (Shape::Integer { bits, time }, Data::Number(number)) => {
            number.kind =
                time.map_or(if *bits == 64 { NumberKind::Long } else { NumberKind::Plain }, Time::number_kind);
        }
        (Shape::Float, Data::Number(number)) => number.kind = NumberKind::Float,
        (Shape::Double, Data::Number(number)) => number.kind = NumberKind::Double,
        (Shape::Bytes, Data::Text(text)) => *data = Data::Bytes(Base64.apply(text)?.into_owned().into()),
        (Shape::Decimal { scale, precision }, Data::Text(text)) => {
            *data = decimal::read(&Base64.apply(text)?, *scale, decimal_kind(precision))?;
        }
        (Shape::Decimal { precision, .. }, Data::Number(number)) => {
            (number.kind, *has_numeric_decimals) = (decimal_kind(precision), true);
        }
        (Shape::VariableScaleDecimal(_), Data::Map(_)) => {
            let (Some(Data::Number(scale)), Some(Data::Text(value))) = (data.field("scale"), data.field("value"))
            else {
                bail!("a decimal lacks its `scale` or its `value`")
            };
            *data = decimal::read(
                &Base64.apply(value)?,
                scale.as_i64().context("a scale is not whole")?,
                NumberKind::Exact,
            )?;
        }
        (Shape::Struct(fields), Data::Map(entries)) => {
            for (position, (name, data)) in entries.iter_mut().enumerate() {
                if let Some(kind) = fields.get(name, position) {
                    read(kind, data, has_numeric_decimals).with_context(|| format!("in `{name}`"))?;
                }
            }
        }
        (Shape::Array(kind), Data::List(items)) => {
            items.iter_mut().try_for_each(|item| read(kind, item, has_numeric_decimals))?
        }
        (Shape::Map { values, .. }, Data::Map(entries)) => {
            entries.iter_mut().try_for_each(|(_, data)| read(values, data, has_numeric_decimals))?;
        }
        (Shape::Map { keys, values }, Data::List(pairs)) => {
            for pair in pairs {
                let Data::List(pair) = pair else { bail!("an entry of a map is no pair") };
                [keys, values]
                    .into_iter()
                    .zip(pair)
                    .try_for_each(|(kind, data)| read(kind, data, has_numeric_decimals))?;
            }
        }
        _ => {}
    }
    if matches!(data, Data::Map(_) | Data::List(_)) {
        *data = std::mem::replace(data, Data::Null).with_type(kind.as_name());
    }
    Ok(())
}

/// `kind` has been fitted to `data`.
pub fn write(kind: &Type, data: &Data<'_>, has_numeric_decimals: bool, json: &mut Vec<u8>) -> Result<()> {
    json::encode(&stored(kind, data, has_numeric_decimals).context("it does not fit its own schema")?, json);
    Ok(())
}

fn stored<'d>(kind: &Type, data: &'d Data<'d>, has_numeric_decimals: bool) -> Option<Data<'d>> {
    let inner = |kind: &Type, data| stored(kind, data, has_numeric_decimals);
    Some(match (&kind.shape, data.plain()) {
        (Shape::Integer { time: time @ Some(_), .. }, number @ Data::Number(_)) => {
            logical::integer(number, *time).ok()??.into()
        }
        (Shape::Decimal { scale, .. }, Data::Number(number)) => {
            let scaled = decimal::at_scale(&number.to_decimal()?, *scale)?;
            if has_numeric_decimals { scaled.into() } else { Data::Bytes(decimal::unscaled(scaled).into()) }
        }
        (Shape::VariableScaleDecimal(_), Data::Number(number)) => {
            let exact = number.to_decimal()?;
            let scale = ("scale".into(), exact.fractional_digit_count().into());
            Data::Map(vec![scale, ("value".into(), Data::Bytes(decimal::unscaled(exact).into()))])
        }
        (Shape::Struct(fields), Data::Map(entries)) => {
            let entries = (0..)
                .zip(entries)
                .map(|(at, (name, data))| Some(((&**name).into(), inner(fields.get(name, at)?, data)?)));
            Data::Map(entries.collect::<Option<_>>()?)
        }
        (Shape::Array(kind), Data::List(items)) => {
            Data::List(items.iter().map(|item| inner(kind, item)).collect::<Option<_>>()?)
        }
        (Shape::Map { values, .. }, Data::Map(entries)) => Data::Map(
            entries.iter().map(|(name, data)| Some(((&**name).into(), inner(values, data)?))).collect::<Option<_>>()?,
        ),
        (Shape::Map { keys, values }, Data::List(pairs)) => {
            let pairs = pairs
                .iter()
                .map(|pair| Some(Data::List(vec![inner(keys, pair.part(0)?)?, inner(values, pair.part(1)?)?])));
            Data::List(pairs.collect::<Option<_>>()?)
        }
        (_, plain) => plain.clone(),
    })
}

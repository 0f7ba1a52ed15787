//! MessagePack.

use rmpv::ValueRef as Value;
use rmpv::decode::read_value_ref_with_max_depth;

use super::{Data, NumberKind};
use crate::scan::MAX_DEPTH;
use crate::{Context, Result, anyhow, bail, ensure};

/// Writers of the first specification put bytes in strings.
const BYTES_IN_STRING: &str = "MessagePack str";

pub fn decode(mut bytes: &[u8]) -> Result<Data<'_>> {
    // The library counts each level twice.
    let value = read_value_ref_with_max_depth(&mut bytes, 2 * MAX_DEPTH as usize + 2)
        .map_err(|_| anyhow!("the value is not MessagePack: it is cut short, or nested more than {MAX_DEPTH} deep"))?;
    ensure!(bytes.is_empty(), "the value is not MessagePack: {} bytes follow its end", bytes.len());
    lift(value)
}

fn lift(value: Value<'_>) -> Result<Data<'_>> {
    Ok(match value {
        Value::Nil => Data::Null,
        Value::Boolean(boolean) => Data::Bool(boolean),
        Value::Integer(number) => number.as_i64().map_or_else(|| number.as_u64().unwrap_or(0).into(), Data::from),
        Value::F32(number) => number.into(),
        Value::F64(number) => Data::double(number),
        Value::String(text) => match text.into_str() {
            Some(text) => text.into(),
            None => Data::Bytes(text.into_bytes().into()).with_type(BYTES_IN_STRING.into()),
        },
        Value::Binary(bytes) => Data::Bytes(bytes.into()),
        Value::Ext(kind, bytes) => Data::Extension(kind, bytes.into()),
        Value::Array(items) => Data::List(items.into_iter().map(lift).collect::<Result<_>>()?),
        Value::Map(entries) => {
            let entries = entries.into_iter().map(|(name, value)| match lift(name)? {
                Data::Text(name) => Ok((name, lift(value)?)),
                other => bail!("the value is a MessagePack map with {} as a key, and keys must be text", other.kind()),
            });
            Data::map(entries.collect::<Result<_>>()?)
        }
    })
}

pub fn encode(data: &Data<'_>) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(256);
    write(data, &mut bytes)?;
    Ok(bytes)
}

fn write(data: &Data<'_>, out: &mut Vec<u8>) -> Result<()> {
    let scalar = match data {
        Data::Typed(typed) => {
            let (Data::Bytes(bytes), BYTES_IN_STRING, false) = (&typed.data, typed.name.as_str(), typed.is_assumed)
            else {
                return write(&typed.data, out);
            };
            rmp::encode::write_str_len(out, bytes.len().try_into()?)?;
            out.extend_from_slice(bytes);
            return Ok(());
        }
        Data::List(items) => {
            rmp::encode::write_array_len(out, items.len().try_into()?)?;
            return items.iter().try_for_each(|item| write(item, out));
        }
        Data::Map(entries) => {
            rmp::encode::write_map_len(out, entries.len().try_into()?)?;
            for (name, data) in entries {
                rmp::encode::write_str(out, name)?;
                write(data, out).with_context(|| format!("in `{name}`"))?;
            }
            return Ok(());
        }
        Data::Null => Value::Nil,
        Data::Bool(boolean) => Value::Boolean(*boolean),
        Data::Number(number) if number.is_integer() => (number.as_i64().map(Value::from))
            .or(number.as_u64().map(Value::from))
            .context("an integer is too large for MessagePack")?,
        Data::Number(number)
            if number.kind() == NumberKind::Float
                && let Some(float) = number.to_float() =>
        {
            Value::F32(float)
        }
        Data::Number(number) => {
            // No schema asks for a double here, so digits beyond any double's are meant.
            const DOUBLE_DIGITS: usize = 17;
            let double = number.to_double().filter(|_| number.significant_digit_count() <= DOUBLE_DIGITS);
            Value::F64(double.context("a number would change as a double; write it with `string()`")?)
        }
        Data::Text(text) => Value::from(&**text),
        Data::Bytes(bytes) => Value::Binary(bytes),
        Data::Extension(kind, bytes) => Value::Ext(*kind, bytes),
    };
    Ok(rmpv::encode::write_value_ref(out, &scalar)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_large_integers_bytes_and_extensions_survive() {
        let bytes = b"\x83\xa1z\xcf\xff\xff\xff\xff\xff\xff\xff\xff\xa1a\xc4\x01\xff\xa1t\xd4\x00\x07";
        let data = decode(bytes).unwrap();
        assert_eq!(data.to_json(), br#"{"z":18446744073709551615,"a":"/w==","t":"Bw=="}"#);
        assert_eq!(encode(&data).unwrap(), bytes);
    }

    #[test]
    fn what_is_not_one_whole_value_is_refused() {
        for bytes in [&b""[..], br#"{"a":1}"#, b"\xdd\xff\xff\xff\xff", b"\x81\x01\x02", &[0x91; 100_000]] {
            assert!(decode(bytes).is_err());
        }
    }
}

//! Converts to and from Avro's logical types, and refuses what would change on the way.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use super::avro_schema::Time;
use super::{Data, Number, NumberKind};
use crate::{Context, Result, ensure};

/// Converting takes time for each pair of digits. PostgreSQL's longest fraction has 16,383.
const MOST_DIGITS: usize = 20_000;

pub fn read_decimal(unscaled: &[u8], precision: u32, scale: u32) -> Result<Data<'static>> {
    ensure!(unscaled.len().max(scale as usize) <= MOST_DIGITS, "a decimal has over {MOST_DIGITS} digits");
    let number = BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), scale.into());
    Ok(Data::Number(Number::new(number.to_plain_string(), NumberKind::Decimal { precision })))
}

/// `size` is that of a `fixed`.
pub fn unscaled(number: &Number<'_>, precision: u32, scale: u32, size: Option<usize>) -> Result<Vec<u8>> {
    let misfit = || format!("a number is not a decimal of {precision} digits, {scale} of them after the point");
    ensure!(number.digits.len().max(scale as usize) <= 3 * MOST_DIGITS, misfit());
    const SURE_DIGITS: usize = 15;
    let is_sure = || number.significant_digit_count() <= SURE_DIGITS && number.as_f64().abs() < 1e15;
    ensure!(
        number.kind != NumberKind::Computed || is_sure(),
        "a number was computed as a double, which is sure of only {SURE_DIGITS} digits; round it, or compute with integers"
    );
    let exact = number.as_str().parse::<BigDecimal>().ok();
    let exact = exact.filter(|exact| exact.fractional_digit_count().unsigned_abs() <= MOST_DIGITS as u64);
    let exact = exact.with_context(misfit)?;
    let scaled = exact.with_scale(scale.into());
    // Some writers ignore the precision, and what they wrote must be written back.
    let is_as_read =
        number.kind == NumberKind::Decimal { precision } && exact.fractional_digit_count() == i64::from(scale);
    ensure!(scaled == exact && (is_as_read || scaled.digits() <= u64::from(precision)), misfit());
    let bytes = scaled.into_bigint_and_scale().0.to_signed_bytes_be();
    let Some(size) = size else { return Ok(bytes) };
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 };
    Ok([vec![sign; size.checked_sub(bytes.len()).with_context(misfit)?], bytes].concat())
}

/// What an integer of this type holds for `data`. `None` if it is no such thing.
pub fn integer(data: &Data<'_>, time: Option<Time>) -> Result<Option<i64>> {
    let (whole, kind) = match data {
        Data::Number(number) => (number.as_i64(), number.kind),
        _ => (None, NumberKind::Plain),
    };
    let (nanoseconds, unit) = match (time, kind) {
        // What the digits leave out is kept only where there is room for it.
        (Some(Time::Since1970(unit)), NumberKind::Timestamp { unit: own, .. }) if unit == own => return Ok(whole),
        (Some(Time::Since1970(unit)), _) if let Some(nanoseconds) = data.nanoseconds_since_1970() => {
            (nanoseconds, unit)
        }
        (Some(Time::OfDay(unit)), NumberKind::TimeOfDay(own)) if let Some(whole) = whole => {
            (i128::from(whole) * own.nanoseconds(), unit)
        }
        _ => return Ok(whole),
    };
    ensure!(nanoseconds % unit.nanoseconds() == 0, "a time is finer than its field's unit; divide it to round it");
    Ok((nanoseconds / unit.nanoseconds()).try_into().ok())
}

/// The bytes of a UUID in its usual form, with hyphens.
pub fn uuid(text: &str) -> Option<[u8; 16]> {
    let has_form = text.len() == 36
        && text.bytes().enumerate().all(|(index, byte)| match index {
            8 | 13 | 18 | 23 => byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        });
    has_form.then(|| u128::from_str_radix(&text.replace('-', ""), 16).ok().map(u128::to_be_bytes))?
}

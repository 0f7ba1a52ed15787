//! Exact decimals. Avro, Protobuf and Connect all store one as an unscaled integer, big-endian in two's complement.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use super::{Data, Number, NumberKind};
use crate::{Result, ensure};

/// Converting takes time for each pair of digits. PostgreSQL's longest fraction has 16,383.
const MOST_DIGITS: usize = 20_000;
const MOST_ZEROS: u64 = 128;

fn is_within_limit(scale: i64) -> bool {
    scale.unsigned_abs() <= MOST_DIGITS as u64
}

impl Number<'_> {
    /// `None` for NaN, the infinities, and a number of more than 20,000 digits after the point or 60,000 in all.
    pub fn to_decimal(&self) -> Option<BigDecimal> {
        let exact: BigDecimal = Some(self.as_str()).filter(|digits| digits.len() <= 3 * MOST_DIGITS)?.parse().ok()?;
        is_within_limit(exact.fractional_digit_count()).then_some(exact)
    }
}

impl From<BigDecimal> for Data<'_> {
    fn from(exact: BigDecimal) -> Self {
        Self::Number(Number::new(exact.to_plain_string(), NumberKind::Exact))
    }
}

pub fn read(unscaled: &[u8], scale: i64, kind: NumberKind) -> Result<Data<'static>> {
    ensure!(unscaled.len() <= MOST_DIGITS && is_within_limit(scale), "a decimal has over {MOST_DIGITS} digits");
    // Written out, each of a million short decimals could take thousands of zeros.
    let has_many_zeros = scale.unsigned_abs() > MOST_ZEROS + 3 * unscaled.len() as u64;
    let unscaled = BigInt::from_signed_bytes_be(unscaled);
    let digits = if has_many_zeros {
        format!("{unscaled}e{}", -scale)
    } else {
        BigDecimal::new(unscaled, scale).to_plain_string()
    };
    Ok(Data::Number(Number::new(digits, kind)))
}

/// `None` if it would be rounded.
pub fn at_scale(exact: &BigDecimal, scale: i64) -> Option<BigDecimal> {
    is_within_limit(scale).then(|| exact.with_scale(scale)).filter(|scaled| scaled == exact)
}

pub fn unscaled(exact: BigDecimal) -> Vec<u8> {
    exact.into_bigint_and_scale().0.to_signed_bytes_be()
}

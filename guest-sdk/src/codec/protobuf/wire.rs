//! Protobuf's wire format, which needs no schema.

use prost::encoding::{decode_varint, encode_varint};

use crate::scan::MAX_DEPTH;
use crate::{Context, Result, bail, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WireType {
    Varint = 0,
    Fixed64 = 1,
    Counted = 2,
    StartGroup = 3,
    EndGroup = 4,
    Fixed32 = 5,
}

/// One value, as a number or as bytes. A group's bytes are its fields.
#[derive(Clone, Copy)]
pub struct Wire<'a> {
    pub wire_type: WireType,
    pub bits: u64,
    pub bytes: &'a [u8],
}

impl<'a> Wire<'a> {
    /// What a field that is not written stands for.
    pub fn zero(wire_type: WireType) -> Self {
        Self { wire_type, bits: 0, bytes: &[] }
    }

    /// Takes a field's number and its value.
    #[inline(always)]
    pub fn take_field(rest: &mut &'a [u8], depth: u32) -> Result<(u32, Self)> {
        // Most fields are short strings with low numbers.
        if let [tag @ 8..0x80, length @ ..0x80, after @ ..] = *rest
            && tag & 7 == WireType::Counted as u8
            && let Some((bytes, after)) = after.split_at_checked((*length).into())
        {
            *rest = after;
            return Ok(((tag >> 3).into(), Self { bytes, ..Self::zero(WireType::Counted) }));
        }
        let (number, wire_type) = take_tag(rest)?;
        match wire_type {
            WireType::StartGroup => {
                Ok((number, Self { bytes: take_group(rest, number, depth + 1)?, ..Self::zero(wire_type) }))
            }
            _ => Ok((number, Self::take(rest, wire_type)?)),
        }
    }

    #[inline(always)]
    pub fn take(rest: &mut &'a [u8], wire_type: WireType) -> Result<Self> {
        const SHORT: &str = "it is cut short";
        let mut wire = Self::zero(wire_type);
        match wire_type {
            WireType::Varint => wire.bits = varint(rest)?,
            WireType::Fixed64 => wire.bits = u64::from_le_bytes(rest.split_off(..8).context(SHORT)?.try_into()?),
            WireType::Fixed32 => wire.bits = u32::from_le_bytes(rest.split_off(..4).context(SHORT)?.try_into()?).into(),
            WireType::Counted => {
                let length = usize::try_from(varint(rest)?).unwrap_or(usize::MAX);
                wire.bytes = rest.split_off(..length).context(SHORT)?;
            }
            WireType::StartGroup | WireType::EndGroup => bail!("a group ends that has not begun"),
        }
        Ok(wire)
    }

    pub fn put_field(self, number: u32, bytes: &mut Vec<u8>) {
        let tag = |wire_type: WireType| u64::from(number) << 3 | wire_type as u64;
        put_varint(tag(self.wire_type), bytes);
        self.put(bytes);
        if self.wire_type == WireType::StartGroup {
            put_varint(tag(WireType::EndGroup), bytes);
        }
    }

    pub fn put(self, bytes: &mut Vec<u8>) {
        match self.wire_type {
            WireType::Varint => put_varint(self.bits, bytes),
            WireType::Fixed64 => bytes.extend(self.bits.to_le_bytes()),
            WireType::Fixed32 => bytes.extend((self.bits as u32).to_le_bytes()),
            WireType::Counted => put_varint(self.bytes.len() as u64, bytes),
            WireType::StartGroup | WireType::EndGroup => {}
        }
        bytes.extend_from_slice(self.bytes);
    }
}

#[inline(always)]
fn take_tag(rest: &mut &[u8]) -> Result<(u32, WireType)> {
    use WireType::{Counted, EndGroup, Fixed32, Fixed64, StartGroup, Varint};
    let tag = u32::try_from(varint(rest)?).unwrap_or(0);
    let wire_type = [Varint, Fixed64, Counted, StartGroup, EndGroup, Fixed32].get(tag as usize & 7).copied();
    Ok((tag >> 3, wire_type.filter(|_| tag >> 3 != 0).context("it has something that is no field")?))
}

#[inline(never)]
fn take_group<'a>(rest: &mut &'a [u8], number: u32, depth: u32) -> Result<&'a [u8]> {
    ensure!(depth <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
    let start = *rest;
    loop {
        let mut after = *rest;
        if take_tag(&mut after)? == (number, WireType::EndGroup) {
            let fields = &start[..start.len() - rest.len()];
            *rest = after;
            return Ok(fields);
        }
        Wire::take_field(rest, depth)?;
    }
}

#[inline(always)]
pub fn varint(rest: &mut &[u8]) -> Result<u64> {
    // Most tags and lengths have one byte, and a call costs more than reading that.
    if let [byte @ ..0x80, after @ ..] = *rest {
        *rest = after;
        return Ok((*byte).into());
    }
    let mut after = *rest;
    let number = decode_varint(&mut after).ok().context("a number is cut short, or has more than 64 bits")?;
    *rest = after;
    Ok(number)
}

pub fn put_varint(number: u64, bytes: &mut Vec<u8>) {
    encode_varint(number, bytes);
}

pub fn from_zigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

pub fn to_zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

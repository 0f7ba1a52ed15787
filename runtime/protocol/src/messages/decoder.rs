//! Reads the primitive types of Kafka's answers. `None` is an answer that is damaged.
//!
//! Nothing is allocated on the word of a length, so memory grows only with the bytes that have really come.

use bytes::{Buf, Bytes};
use kafka_protocol::error::ResponseError;

/// In all the arrays of one answer. An item takes far more memory than the few bytes that it comes in.
const MOST_ITEMS: usize = 1 << 21;

pub struct Decoder {
    bytes: Bytes,
    items_left: usize,
    is_flexible: bool,
}

impl Decoder {
    pub fn new(bytes: Bytes, is_flexible: bool) -> Self {
        Self { bytes, items_left: MOST_ITEMS, is_flexible }
    }

    pub fn i16(&mut self) -> Option<i16> {
        self.bytes.try_get_i16().ok()
    }

    pub fn i32(&mut self) -> Option<i32> {
        self.bytes.try_get_i32().ok()
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.bytes.try_get_i64().ok()
    }

    pub fn uuid(&mut self) -> Option<u128> {
        self.bytes.try_get_u128().ok()
    }

    pub fn error(&mut self) -> Option<Option<ResponseError>> {
        self.i16().map(ResponseError::try_from_code)
    }

    pub fn skip(&mut self, count: usize) -> Option<()> {
        (count <= self.bytes.len()).then(|| self.bytes.advance(count))
    }

    fn take(&mut self, count: usize) -> Option<Bytes> {
        (count <= self.bytes.len()).then(|| self.bytes.split_to(count))
    }

    fn unsigned_varint(&mut self) -> Option<usize> {
        let mut number = 0_u32;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.bytes.try_get_u8().ok()?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number as usize);
            }
        }
        None
    }

    /// Null counts as empty.
    fn length(&mut self, fixed: fn(&mut Self) -> Option<i32>) -> Option<usize> {
        if self.is_flexible {
            Some(self.unsigned_varint()?.saturating_sub(1))
        } else {
            Some(fixed(self)?.max(0) as usize)
        }
    }

    pub fn bytes(&mut self) -> Option<Bytes> {
        let length = self.length(Self::i32)?;
        self.take(length)
    }

    pub fn string(&mut self) -> Option<String> {
        let length = self.length(|this| this.i16().map(i32::from))?;
        Some(String::from_utf8_lossy(&self.take(length)?).into_owned())
    }

    pub fn skip_numbers(&mut self) -> Option<()> {
        let count = self.length(Self::i32)?;
        self.skip(count.checked_mul(size_of::<i32>())?)
    }

    /// Calls `read` for each item of an array. It must consume at least a byte.
    pub fn each(&mut self, mut read: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        let count = self.length(Self::i32)?;
        self.items_left = self.items_left.checked_sub(count)?;
        for _ in 0..count {
            read(self)?;
        }
        Some(())
    }

    /// Reads an array of structures, and passes over the tagged fields of each.
    pub fn structures<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        self.each(|this| {
            items.push(read(this)?);
            this.skip_tags()
        })?;
        Some(items)
    }

    /// Calls `read` with the number and the content of each tagged field.
    pub fn tags(&mut self, mut read: impl FnMut(usize, Self) -> Option<()>) -> Option<()> {
        for _ in 0..if self.is_flexible { self.unsigned_varint()? } else { 0 } {
            let (tag, length) = (self.unsigned_varint()?, self.unsigned_varint()?);
            read(tag, Self::new(self.take(length)?, true))?;
        }
        Some(())
    }

    pub fn skip_tags(&mut self) -> Option<()> {
        self.tags(|_, _| Some(()))
    }
}

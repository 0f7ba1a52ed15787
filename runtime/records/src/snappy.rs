//! Snappy as Kafka's clients write it: one raw block, or raw blocks in the framing of Java's xerial library.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};

use crate::Unreadable;

/// Its first eight bytes tell it from a raw block. Two version numbers follow.
const XERIAL_HEADER: [u8; 16] = *b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const BLOCK: usize = 32 << 10;
/// Three bytes stand for 64 at most.
const BEST_RATIO: usize = 22;

pub struct Blocks {
    rest: Bytes,
    is_framed: bool,
    limit: usize,
    block: Vec<u8>,
    consumed: usize,
}

impl Blocks {
    pub fn new(mut rest: Bytes, limit: usize) -> Self {
        let is_framed = rest.len() >= XERIAL_HEADER.len() && rest[..8] == XERIAL_HEADER[..8];
        if is_framed {
            rest.advance(XERIAL_HEADER.len());
        }
        Self { rest, is_framed, limit, block: Vec::new(), consumed: 0 }
    }

    fn inflate_next(&mut self) -> io::Result<()> {
        let length = if self.is_framed { self.rest.try_get_u32()? as usize } else { self.rest.len() };
        if length > self.rest.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let compressed = self.rest.split_to(length);
        match snap::raw::decompress_len(&compressed)? {
            claimed if claimed / BEST_RATIO > length => return Err(io::ErrorKind::InvalidData.into()),
            claimed if claimed > self.limit => return Err(io::Error::other(Unreadable::TooLarge)),
            claimed => self.block.resize(claimed, 0),
        }
        self.consumed = 0;
        snap::raw::Decoder::new().decompress(&compressed, &mut self.block)?;
        Ok(())
    }
}

impl BufRead for Blocks {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.block.len() && !self.rest.is_empty() {
            self.inflate_next()?;
        }
        Ok(&self.block[self.consumed..])
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

pub fn compress(records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = snap::raw::Encoder::new();
    let mut compressed = vec![0; snap::raw::max_compress_len(BLOCK.min(records.len()))];
    out.extend_from_slice(&XERIAL_HEADER);
    for block in records.chunks(BLOCK) {
        let length = encoder.compress(block, &mut compressed)?;
        out.extend_from_slice(&(length as u32).to_be_bytes());
        out.extend_from_slice(&compressed[..length]);
    }
    Ok(())
}

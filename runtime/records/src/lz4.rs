//! The frames that Kafka's clients put around lz4 blocks.
//!
//! The crate's own frames take new buffers and further copies for each batch, which is much for one of a few records.

use std::cell::RefCell;
use std::io;

use bytes::{Buf, Bytes};
use lz4_flex::block::{compress_into, decompress_into, get_maximum_output_size};

/// The magic number, blocks of 64 KiB that are not linked, which Java would refuse, and the checksum of that.
const HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const BLOCK: usize = 64 << 10;
const UNCOMPRESSED: u32 = 1 << 31;
const END: u32 = 0;

thread_local! {
    /// Where one block is made. It stays in the processor's cache, and need not be cleared.
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; get_maximum_output_size(BLOCK)]);
}

/// The rest of a frame.
pub struct Blocks(Bytes);

impl Blocks {
    /// `None` if the frame has any of the options that Kafka's clients leave off.
    pub fn of(frame: &Bytes) -> Option<Self> {
        frame.starts_with(&HEADER).then(|| Self(frame.slice(HEADER.len()..)))
    }

    /// Appends the next block that is not empty, or nothing at the frame's end.
    pub fn inflate_next(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let before = out.len();
        while out.len() == before {
            let mut rest = &self.0[..];
            let mark = rest.try_get_u32_le()?;
            if mark == END {
                break;
            }
            let length = (mark & !UNCOMPRESSED) as usize;
            if length > BLOCK {
                return Err(io::Error::other("an lz4 block is larger than its frame allows"));
            }
            let block = rest.get(..length).ok_or(io::ErrorKind::UnexpectedEof)?;
            SCRATCH.with_borrow_mut(|scratch| {
                out.extend_from_slice(if mark & UNCOMPRESSED != 0 {
                    block
                } else {
                    let size = decompress_into(block, &mut scratch[..BLOCK]).map_err(io::Error::other)?;
                    &scratch[..size]
                });
                io::Result::Ok(())
            })?;
            self.0.advance(size_of::<u32>() + length);
        }
        Ok(())
    }
}

pub fn compress(records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.extend(HEADER);
    for block in records.chunks(BLOCK) {
        SCRATCH.with_borrow_mut(|scratch| {
            let size = compress_into(block, scratch).map_err(io::Error::other)?;
            let (bytes, flag) = if size < block.len() { (&scratch[..size], 0) } else { (block, UNCOMPRESSED) };
            out.extend((bytes.len() as u32 | flag).to_le_bytes());
            out.extend_from_slice(bytes);
            io::Result::Ok(())
        })?;
    }
    out.extend(END.to_le_bytes());
    Ok(())
}

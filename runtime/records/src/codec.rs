//! Kafka's compression codecs, in the framings that its Java client reads and writes.

use std::io::{self, BufRead, BufReader, Cursor, Write};

use bytes::Bytes;
use lz4_flex::frame::FrameDecoder;

use crate::batch::CODEC;
use crate::{Unreadable, snappy};

/// Each has its number in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(crate) fn of_attributes(attributes: u16) -> Result<Self, Unreadable> {
        let number = attributes & CODEC;
        let unknown = || Unreadable::Damaged(format!("it has the unknown codec {number}"));
        Self::ALL.get(usize::from(number)).copied().ok_or_else(unknown)
    }

    /// `limit` bounds what a codec allocates ahead of its output. The caller bounds the output itself.
    pub(crate) fn inflate(self, compressed: Bytes, limit: usize) -> io::Result<Box<dyn BufRead + Send>> {
        const BUFFER: usize = 32 << 10;
        Ok(match self {
            Self::None => Box::new(Cursor::new(compressed)),
            Self::Gzip => {
                let decoder = flate2::bufread::MultiGzDecoder::new(Cursor::new(compressed));
                Box::new(BufReader::with_capacity(BUFFER, decoder))
            }
            Self::Snappy => Box::new(snappy::Blocks::new(compressed, limit)),
            Self::Lz4 => Box::new(FrameDecoder::new(Cursor::new(compressed))),
            // It refuses a window of over 128 MiB, as Java's does, and touches no more of one than it has inflated.
            Self::Zstd => {
                Box::new(BufReader::with_capacity(BUFFER, zstd::Decoder::with_buffer(Cursor::new(compressed))?))
            }
        })
    }

    /// Appends to `out`. Only gzip and zstd have levels, and `None` is the codec's default.
    pub(crate) fn compress(self, records: &[u8], level: Option<u32>, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => out.extend_from_slice(records),
            Self::Gzip => {
                let level =
                    level.map_or_else(flate2::Compression::default, |level| flate2::Compression::new(level.min(9)));
                let mut encoder = flate2::write::GzEncoder::new(out, level);
                encoder.write_all(records)?;
                encoder.finish()?;
            }
            Self::Snappy => snappy::compress(records, out)?,
            Self::Lz4 => compress_lz4(records, out)?,
            Self::Zstd => out.extend(zstd::bulk::compress(records, level.map_or(0, |level| level as i32))?),
        }
        Ok(())
    }
}

/// The crate's own frames take three buffers and two copies each, which is much for a batch of a few records.
fn compress_lz4(records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    /// The magic number, blocks of 64 KiB that are not linked, which Java would refuse, and the checksum of that.
    const HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
    const UNCOMPRESSED: u32 = 1 << 31;
    const END: [u8; 4] = [0; 4];
    out.extend(HEADER);
    for block in records.chunks(64 << 10) {
        let start = out.len() + size_of::<u32>();
        out.resize(start + lz4_flex::block::get_maximum_output_size(block.len()), 0);
        let mut size = lz4_flex::block::compress_into(block, &mut out[start..]).map_err(io::Error::other)?;
        let mut flags = 0;
        if size >= block.len() {
            (size, flags) = (block.len(), UNCOMPRESSED);
            out[start..start + size].copy_from_slice(block);
        }
        out[start - size_of::<u32>()..start].copy_from_slice(&(size as u32 | flags).to_le_bytes());
        out.truncate(start + size);
    }
    out.extend(END);
    Ok(())
}

//! Kafka's compression codecs, in the framings that its Java client reads and writes.

use std::io::{self, BufRead, BufReader, Cursor, Write};

use bytes::Bytes;
use lz4_flex::frame::FrameDecoder;

use crate::batch::CODEC;
use crate::{Unreadable, lz4, snappy};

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
    pub(crate) fn inflate(self, compressed: Bytes, limit: usize) -> io::Result<Inflating> {
        const BUFFER: usize = 32 << 10;
        Ok(Inflating::Stream(match self {
            Self::None => Box::new(Cursor::new(compressed)),
            Self::Gzip => {
                let decoder = flate2::bufread::MultiGzDecoder::new(Cursor::new(compressed));
                Box::new(BufReader::with_capacity(BUFFER, decoder))
            }
            Self::Snappy => Box::new(snappy::Blocks::new(compressed, limit)),
            Self::Lz4 if let Some(blocks) = lz4::Blocks::of(&compressed) => return Ok(Inflating::Lz4(blocks)),
            Self::Lz4 => Box::new(FrameDecoder::new(Cursor::new(compressed))),
            // It refuses a window of over 128 MiB, as Java's does, and touches no more of one than it has inflated.
            Self::Zstd => {
                Box::new(BufReader::with_capacity(BUFFER, zstd::Decoder::with_buffer(Cursor::new(compressed))?))
            }
        }))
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
            Self::Lz4 => lz4::compress(records, out)?,
            Self::Zstd => out.extend(zstd::bulk::compress(records, level.map_or(0, |level| level as i32))?),
        }
        Ok(())
    }
}

/// A batch that is being inflated.
pub(crate) enum Inflating {
    Stream(Box<dyn BufRead + Send>),
    Lz4(lz4::Blocks),
}

impl Inflating {
    /// Appends up to 64 KiB more, and returns how many bytes. That is 0 only at the end.
    pub fn append_to(&mut self, out: &mut Vec<u8>) -> io::Result<usize> {
        const STEP: usize = 64 << 10;
        let before = out.len();
        match self {
            Self::Stream(stream) => {
                let inflated = stream.fill_buf()?;
                out.extend_from_slice(&inflated[..inflated.len().min(STEP)]);
                stream.consume(out.len() - before);
            }
            Self::Lz4(blocks) => blocks.inflate_next(out)?,
        }
        Ok(out.len() - before)
    }
}

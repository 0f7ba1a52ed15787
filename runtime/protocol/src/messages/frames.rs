//! Encoded requests that wait for their socket. A large batch is among them as it is, without a copy.

use std::collections::VecDeque;
use std::io::IoSlice;

use anyhow::Result;
use bytes::{Buf, BufMut, Bytes, BytesMut};

/// A smaller piece costs less to copy than to write apart, above all through TLS.
const SMALLEST_SHARED: usize = 8 << 10;
const LENGTH: usize = size_of::<i32>();

/// One request, while it is encoded.
pub(super) struct Frame {
    /// Each large batch, with the bytes before it.
    shared: Vec<(BytesMut, Bytes)>,
    pub tail: BytesMut,
}

impl Frame {
    pub fn new() -> Self {
        Self { shared: Vec::new(), tail: BytesMut::zeroed(LENGTH) }
    }

    pub fn reserve_for<'a>(&mut self, pieces: impl Iterator<Item = &'a Bytes>, overhead: usize) {
        let copied = pieces.map(|piece| overhead + if piece.len() < SMALLEST_SHARED { piece.len() } else { 0 });
        self.tail.reserve(copied.sum());
    }

    pub fn put_shared(&mut self, piece: Bytes) {
        if piece.len() < SMALLEST_SHARED {
            self.tail.put_slice(&piece);
        } else {
            self.shared.push((self.tail.split(), piece));
        }
    }
}

#[derive(Default)]
pub struct Frames {
    pieces: VecDeque<Bytes>,
}

impl Frames {
    pub(super) fn push(&mut self, Frame { mut shared, tail }: Frame) -> Result<()> {
        shared.push((tail, Bytes::new()));
        let size: usize = shared.iter().map(|(before, piece)| before.len() + piece.len()).sum();
        shared[0].0[..LENGTH].copy_from_slice(&i32::try_from(size - LENGTH)?.to_be_bytes());
        let pieces = shared.into_iter().flat_map(|(before, piece)| [before.freeze(), piece]);
        self.pieces.extend(pieces.filter(|piece| !piece.is_empty()));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// The front of what is not written yet.
    pub fn slices(&self) -> Vec<IoSlice<'_>> {
        const MOST: usize = 256;
        self.pieces.iter().take(MOST).map(|piece| IoSlice::new(piece)).collect()
    }

    pub fn advance(&mut self, mut written: usize) {
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.len() <= written) {
            written -= piece.len();
        }
        if let Some(piece) = self.pieces.front_mut() {
            piece.advance(written);
        }
    }
}

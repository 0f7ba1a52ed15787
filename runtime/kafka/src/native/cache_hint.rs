//! Asks the processor for a record a little before it is read.
//!
//! A fetched record was last touched by another thread, and by the time a copy's batch is due, its bytes
//! have left the cache.

/// How many records ahead to ask.
pub const LOOKAHEAD: usize = 6;

/// The processor follows a longer record by itself.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn warm(bytes: &[u8]) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    const LINE: usize = 64;
    const MOST_LINES: usize = 8;
    for byte in bytes.iter().step_by(LINE).take(MOST_LINES).chain(bytes.last()) {
        // SAFETY: it is only a hint, and every x86-64 processor takes it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast()) }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn warm(_: &[u8]) {}

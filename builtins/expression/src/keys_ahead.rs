//! A key for each record of a batch, worked out before its hook runs, so that the router is asked for all at once.

use std::ops::Range;

use wasm_router_sdk::__private::record_index;

#[derive(Default)]
pub struct KeysAhead {
    bytes: Vec<u8>,
    places: Vec<Option<Range<usize>>>,
}

impl KeysAhead {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.places.clear();
    }

    /// That of the batch's next record.
    #[inline]
    pub fn push(&mut self, key: Option<&[u8]>) {
        self.bytes.extend_from_slice(key.unwrap_or_default());
        self.places.push(key.map(|key| self.bytes.len() - key.len()..self.bytes.len()));
    }

    pub fn all(&self) -> impl Iterator<Item = &[u8]> {
        self.places.iter().flatten().map(|place| &self.bytes[place.clone()])
    }

    /// That of the record which is at the hook.
    #[inline]
    pub fn current(&self) -> Option<&[u8]> {
        Some(&self.bytes[self.places.get(record_index()? as usize)?.clone()?])
    }
}

//! Which batch and which record a hook is at, for the tables and the state, which remember answers for one batch.

use std::cell::Cell;

/// Why the state must hand over its writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    RecordFailed,
    BatchDone,
}

thread_local! {
    /// It differs for each batch, and for each time between two.
    static NUMBER: Cell<u64> = const { Cell::new(0) };
    /// Under `cargo test`, a hook is called with no batch around it.
    static RECORD: Cell<Option<u32>> = const { Cell::new(if cfg!(target_arch = "wasm32") { None } else { Some(0) }) };
    /// A pointer, so that a module without state does not import it.
    static ON_ENDING: Cell<fn(Ending)> = const { Cell::new(|_| {}) };
}

/// `None` outside a hook that decides.
pub fn record() -> Option<u32> {
    RECORD.get()
}

#[inline(always)]
pub fn enter_record(index: u32) {
    RECORD.set(Some(index));
}

pub fn number() -> u64 {
    NUMBER.get()
}

pub fn begin_batch() {
    NUMBER.set(NUMBER.get() + 1);
}

pub fn listen(on_ending: fn(Ending)) {
    ON_ENDING.set(on_ending);
}

pub fn end(ending: Ending) {
    ON_ENDING.get()(ending);
    if ending == Ending::BatchDone {
        RECORD.set(None);
        NUMBER.set(NUMBER.get() + 1);
    }
}

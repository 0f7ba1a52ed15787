//! The module's own map of bytes to bytes, one for each source partition. It outlasts reloads and restarts.
//!
//! Call [`declare`] from `configure`, and the rest from `on_consume`, `route` or `on_send`. What a hook writes is taken
//! back if it fails on that record.
//!
//! ```
//! use std::time::Duration;
//!
//! use wasm_router_sdk::{Config, Module, Record, Result, Verdict, state};
//!
//! struct OncePerKey;
//!
//! wasm_router_sdk::export!(
//!     impl Module for OncePerKey {
//!         fn configure(_: &Config) -> Result<Self> {
//!             state::declare();
//!             Ok(Self)
//!         }
//!
//!         fn route(&mut self, record: &Record) -> Result<Verdict> {
//!             let key = record.key().unwrap_or_default();
//!             if state::get(key).is_some() {
//!                 return Ok(Verdict::Discard);
//!             }
//!             state::put_for(key, "", Duration::from_secs(60));
//!             Ok(Verdict::Keep)
//!         }
//!     }
//! );
//!
//! // Under `cargo test` the state is in memory, and its time is that of `testing::set_now`.
//! let (mut module, record) = (OncePerKey::configure(&Config::new("{}"))?, Record::new("").with_key("7"));
//! assert_eq!([module.route(&record)?, module.route(&record)?], [Verdict::Keep, Verdict::Discard]);
//! # Result::<()>::Ok(())
//! ```

use std::cell::RefCell;
use std::time::Duration;

use crate::answers::Answers;
use crate::batch::{pack_keys, put_bytes, take};
use crate::call::{self, Ending};
#[cfg(target_arch = "wasm32")]
use crate::component::bindings::router::guest::state as router;
#[cfg(not(target_arch = "wasm32"))]
use crate::testing::stand_in as router;

const NEVER: i64 = i64::MAX;

/// What the batch in hand has read and written. The writes go to the router together, when it is done.
#[derive(Default)]
struct Known {
    times: Vec<i64>,
    /// With when each expires.
    entries: Answers<i64>,
    writes: Vec<u8>,
    /// The last record that wrote, and where its writes begin.
    last_writer: Option<(u32, usize)>,
}

thread_local! {
    static KNOWN: RefCell<Known> = RefCell::default();
}

impl Known {
    fn time(&mut self) -> i64 {
        let record = record() as usize;
        // Under `cargo test` the clock can be set at any moment.
        if self.times.is_empty() || cfg!(not(target_arch = "wasm32")) {
            self.times = router::times();
        }
        self.times[record]
    }

    fn fetch(&mut self, keys: &[u8]) {
        self.entries.add(keys, &router::get_many(keys), |answer| take(answer).map(i64::from_le_bytes));
    }

    fn write(&mut self, key: &[u8], value: Option<&[u8]>, expires: i64) {
        let record = record();
        if self.last_writer.is_none_or(|(last, _)| last != record) {
            self.last_writer = Some((record, self.writes.len()));
        }
        self.writes.extend_from_slice(&record.to_le_bytes());
        self.writes.extend_from_slice(&expires.to_le_bytes());
        put_bytes(&mut self.writes, Some(key));
        put_bytes(&mut self.writes, value);
        self.entries.set(key, value, expires);
    }

    fn end(&mut self, ending: Ending) {
        match (ending, self.last_writer) {
            (Ending::BatchDone, _) => self.times.clear(),
            (Ending::RecordFailed, Some((writer, start))) if writer == record() => self.writes.truncate(start),
            (Ending::RecordFailed, _) => return,
        }
        if !self.writes.is_empty() {
            router::write_many(&self.writes);
        }
        self.writes.clear();
        self.entries.clear();
        self.last_writer = None;
    }
}

fn record() -> u32 {
    call::record().expect("only `on_consume`, `route` and `on_send` can use the state")
}

/// A module that uses state must call this from `configure`.
pub fn declare() {
    call::listen(|ending| KNOWN.with_borrow_mut(|known| known.end(ending)));
    router::declare();
}

/// The time by which entries expire, in milliseconds since the Unix epoch: the partition's highest timestamp so far.
pub fn time() -> i64 {
    KNOWN.with_borrow_mut(Known::time)
}

pub fn get(key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    let key = key.as_ref();
    KNOWN.with_borrow_mut(|known| {
        let time = known.time();
        let live = |(value, expires): (Option<&[u8]>, i64)| value.filter(|_| time < expires).map(Vec::from);
        known.entries.get(key).map(live).unwrap_or_else(|| {
            known.fetch(&pack_keys([key]));
            known.entries.get(key).and_then(live)
        })
    })
}

/// The entry does not expire.
pub fn put(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
    write(key.as_ref(), Some(value.as_ref()), None);
}

/// The entry expires this long after [`time`].
pub fn put_for(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, lifetime: Duration) {
    write(key.as_ref(), Some(value.as_ref()), Some(lifetime));
}

pub fn remove(key: impl AsRef<[u8]>) {
    write(key.as_ref(), None, None);
}

fn write(key: &[u8], value: Option<&[u8]>, lifetime: Option<Duration>) {
    KNOWN.with_borrow_mut(|known| {
        // Asking for the time is also what traps if the state is not declared.
        let time = known.time();
        let milliseconds = lifetime.and_then(|lifetime| i64::try_from(lifetime.as_millis()).ok());
        known.write(key, value, milliseconds.map_or(NEVER, |it| time.saturating_add(it)));
    });
}

/// Asks for many keys at once, from [`on_batch`](crate::Module::on_batch). A `get` of one then stays in the module.
pub fn prefetch(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let keys = pack_keys(keys);
    KNOWN.with_borrow_mut(|known| known.fetch(&keys));
}

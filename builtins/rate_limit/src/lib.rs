//! `builtin:rate_limit`: lets so many records of each id pass in a period, which begins with the first of them.
//!
//! An entry of its state is an id and a `Window`: three little-endian numbers of 64 bits.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use wasm_router_gate::{Fate, Ids, Values, period};
use wasm_router_sdk::codec::Format;
use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::{Config, Context, Module, Record, Records, Result, Verdict, state};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    id: Option<String>,
    records: u32,
    per: String,
    over: Option<Value>,
    #[serde(default)]
    format: Format,
    proto: Option<Proto>,
    key_format: Option<Format>,
    key_proto: Option<Proto>,
}

struct RateLimit {
    ids: Ids,
    records: NonZeroU32,
    per: Duration,
    over: Fate,
    reason: String,
}

struct Window {
    start: i64,
    passed: i64,
    /// That of the last record which passed. An earlier module may have made several copies of it.
    offset: i64,
}

impl Window {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[start, passed, offset], []) = bytes.as_chunks() else { return None };
        let [start, passed, offset] = [start, passed, offset].map(i64::from_le_bytes);
        Some(Self { start, passed, offset })
    }

    fn encode(&self) -> Vec<u8> {
        [self.start, self.passed, self.offset].map(i64::to_le_bytes).concat()
    }
}

wasm_router_sdk::export!(
    impl Module for RateLimit {
        fn configure(config: &Config) -> Result<Self> {
            let Settings { id, records, per, over, format, proto, key_format, key_proto } = config.parse()?;
            let values = Values::configured(format, proto.as_ref(), key_format, key_proto.as_ref())?;
            Ok(Self {
                ids: Ids::new(id.as_deref().unwrap_or("''"), values)?,
                records: NonZeroU32::new(records).context("records: it is 0\nhelp: give 1 or more")?,
                reason: format!("it is over the limit of {records} records in {per}"),
                per: period("per", &per)?,
                over: Fate::read("over", over.as_ref(), Fate::Discard)?,
            })
        }

        fn on_batch(&mut self, records: Records<'_>) {
            self.ids.prefetch(records);
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let Some(id) = self.ids.take()? else { return Ok(Verdict::Keep) };
            let (time, offset) = (state::time(), record.offset());
            // A window that one record has begun far ahead must not shut the id out until then.
            let left = |window: &Window| {
                let age = Duration::from_millis(time.checked_sub(window.start)?.try_into().ok()?);
                self.per.checked_sub(age).filter(|left| !left.is_zero())
            };
            let open = state::get(id).and_then(|bytes| Window::decode(&bytes)).and_then(|it| Some((left(&it)?, it)));
            let (left, window) = match open {
                None => (self.per, Window { start: time, passed: 1, offset }),
                Some((_, window)) if window.offset == offset => return Ok(Verdict::Keep),
                Some((_, window)) if window.passed >= self.records.get().into() => {
                    return Ok(self.over.verdict(None, || self.reason.clone()));
                }
                Some((left, window)) => (left, Window { passed: window.passed + 1, offset, ..window }),
            };
            state::put_for(id, window.encode(), left);
            Ok(Verdict::Keep)
        }
    }
);

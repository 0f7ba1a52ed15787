//! `builtin:dedupe`: lets the first record of each id pass, and sets aside those that repeat it within a period.
//!
//! An entry of its state is an id, and the offset of that first record: little-endian, without its trailing zeros.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use wasm_router_gate::{Fate, Ids, Values, period};
use wasm_router_sdk::codec::Format;
use wasm_router_sdk::codec::protobuf::Proto;
use wasm_router_sdk::{Config, Module, Record, Records, Result, Verdict, ensure, state};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    id: String,
    within: String,
    duplicates: Option<Value>,
    #[serde(default)]
    format: Format,
    proto: Option<Proto>,
    key_format: Option<Format>,
    key_proto: Option<Proto>,
}

struct Dedupe {
    ids: Ids,
    within: Duration,
    duplicates: Fate,
}

fn significant(bytes: &[u8; 8]) -> &[u8] {
    &bytes[..8 - i64::from_le_bytes(*bytes).leading_zeros() as usize / 8]
}

fn decode(bytes: &[u8]) -> i64 {
    bytes.iter().rfold(0, |offset, &byte| offset << 8 | i64::from(byte))
}

wasm_router_sdk::export!(
    impl Module for Dedupe {
        fn configure(config: &Config) -> Result<Self> {
            let Settings { id, within, duplicates, format, proto, key_format, key_proto } = config.parse()?;
            let ids = Ids::new(&id, Values::configured(format, proto.as_ref(), key_format, key_proto.as_ref())?)?;
            ensure!(!ids.is_constant(), "id: it is the same for every record\nhelp: name a field, as in `value.event_id`");
            Ok(Self {
                ids,
                within: period("within", &within)?,
                duplicates: Fate::read("duplicates", duplicates.as_ref(), Fate::Discard)?,
            })
        }

        fn on_batch(&mut self, records: Records<'_>) {
            self.ids.prefetch(records);
        }

        fn route(&mut self, record: &Record) -> Result<Verdict> {
            let Some(id) = self.ids.take()? else { return Ok(Verdict::Keep) };
            match state::get(id).map(|first| decode(&first)) {
                None => state::put_for(id, significant(&record.offset().to_le_bytes()), self.within),
                // An earlier module has made several copies of this record.
                Some(first) if first == record.offset() => {}
                Some(first) => return Ok(self.duplicates.verdict(None, || format!("it repeats the id of offset {first}"))),
            }
            Ok(Verdict::Keep)
        }
    }
);

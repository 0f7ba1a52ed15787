//! Keeps the trades of one market.

use wasm_router_sdk::{Record, Result, Verdict};

fn route(record: &Record) -> Result<Verdict> {
    // A delete has no market to check, and the destination may hold its key.
    if record.is_tombstone() {
        return Ok(Verdict::Keep);
    }
    Ok(Verdict::keep_if(record.field("marketid")?.as_str() == Some("nyse")))
}

wasm_router_sdk::export!(route);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_nyse_trades_and_tombstones() -> Result<()> {
        assert_eq!(route(&Record::new(r#"{"marketid":"nyse"}"#))?, Verdict::Keep);
        assert_eq!(route(&Record::new(r#"{"marketid":"nasdaq"}"#))?, Verdict::Discard);
        assert_eq!(route(&Record::tombstone())?, Verdict::Keep);
        Ok(())
    }

    #[test]
    fn a_value_that_is_not_json_fails() {
        assert!(route(&Record::new("nyse")).is_err());
    }
}

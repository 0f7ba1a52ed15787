//! Works out the ids of a whole batch ahead of its hook, so that their state comes in one call.

use std::collections::VecDeque;

use wasm_router_expression::{Cel, Expression, Locals, Role, Values};
use wasm_router_sdk::codec::Data;
use wasm_router_sdk::{Context, Record, Records, Result, state};

pub struct Ids {
    cel: Cel,
    values: Values,
    expression: Expression,
    /// Those of the batch's records that have yet to meet the hook.
    ahead: VecDeque<Result<Option<Vec<u8>>>>,
}

impl Ids {
    pub fn new(source: &str, mut values: Values) -> Result<Self> {
        state::declare();
        let cel = Cel::default();
        let expression = cel.compile("id", source, Role::default(), &mut values)?;
        Ok(Self { cel, values, expression, ahead: VecDeque::new() })
    }

    pub fn prefetch(&mut self, records: Records<'_>) {
        self.ahead = records.map(|record| self.of(&record)).collect();
        state::prefetch(self.ahead.iter().flatten().flatten());
    }

    fn of(&self, record: &Record) -> Result<Option<Vec<u8>>> {
        if record.is_tombstone() {
            return Ok(None);
        }
        let scope = self.values.scope(record);
        let id = self.cel.evaluator(&scope).evaluate(&self.expression, Locals::default()).context("id")?;
        Ok(id.filter(|id| *id.plain() != Data::Null).map(|id| id.to_bytes().into_owned()))
    }

    /// That of the batch's next record. A tombstone has none, and an id can be null.
    pub fn take(&mut self) -> Result<Option<Vec<u8>>> {
        self.ahead.pop_front().context("the record was not in its batch")?
    }
}

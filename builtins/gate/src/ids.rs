//! Works out the ids of a whole batch ahead of its hook, so that their state comes in one call.

use std::borrow::Cow;
use std::collections::VecDeque;

use wasm_router_expression::{Cel, Expression, KeysAhead, Locals, Role, Values};
use wasm_router_sdk::codec::Data;
use wasm_router_sdk::{Context, Error, Record, Records, Result, state, warn};

const SUSPICIOUS_NULLS: u32 = 1000;

pub struct Ids {
    cel: Cel,
    values: Values,
    expression: Expression,
    ahead: KeysAhead,
    /// For each of the batch's records that has no id ahead, in order: why not, if that is an error.
    errors: VecDeque<Option<Error>>,
    /// How many records have come, while none has had an id.
    without_id: Option<u32>,
}

impl Ids {
    pub fn new(source: &str, mut values: Values) -> Result<Self> {
        state::declare();
        let cel = Cel::default();
        let expression = cel.compile("id", source, Role::default(), &mut values)?;
        Ok(Self { cel, values, expression, ahead: KeysAhead::default(), errors: VecDeque::new(), without_id: Some(0) })
    }

    pub fn is_constant(&self) -> bool {
        self.expression.is_constant()
    }

    pub fn prefetch(&mut self, records: Records<'_>) {
        self.ahead.clear();
        self.errors.clear();
        for record in records {
            let id = self.of(&record);
            self.ahead.push(id.as_ref().ok().and_then(Option::as_deref));
            if !matches!(id, Ok(Some(_))) {
                self.errors.push_back(id.err());
            }
        }
        state::prefetch(self.ahead.all());
    }

    fn of<'r>(&self, record: &'r Record<'_>) -> Result<Option<Cow<'r, [u8]>>> {
        if record.is_tombstone() {
            return Ok(None);
        }
        if let Some(id) = self.expression.plain_bytes(record, &self.values) {
            return Ok(Some(id.into()));
        }
        let scope = self.values.scope(record);
        let id = self.cel.evaluator(&scope).evaluate(&self.expression, Locals::default()).context("id")?;
        Ok(id.filter(|id| !is_null(id)).map(|id| id.to_bytes().into_owned().into()))
    }

    /// Call it once for each record. A tombstone has none, and an id can be null.
    pub fn take(&mut self) -> Result<Option<&[u8]>> {
        let id = self.ahead.current();
        if id.is_none()
            && let Some(error) = self.errors.pop_front().context("the record was not in its batch")?
        {
            return Err(error);
        }
        self.without_id = self.without_id.filter(|count| id.is_none() && *count < SUSPICIOUS_NULLS).map(|it| it + 1);
        if self.without_id == Some(SUSPICIOUS_NULLS) {
            warn!("`id` was null for each of the first {SUSPICIOUS_NULLS} records, so they have all passed");
        }
        Ok(id)
    }
}

/// Records that lack every part of an id have nothing in common.
fn is_null(id: &Data<'_>) -> bool {
    match id.plain() {
        Data::List(parts) => parts.iter().all(|part| *part.plain() == Data::Null),
        other => *other == Data::Null,
    }
}

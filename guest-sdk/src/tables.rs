//! The config's `tables`: the latest value of each key of a topic or a file.
//!
//! ```
//! use wasm_router_sdk::{Record, Result, Verdict, tables, testing};
//!
//! fn route(record: &Record) -> Result<Verdict> {
//!     Ok(Verdict::keep_if(tables::lookup("blocked", record.key().unwrap_or_default())?.is_none()))
//! }
//!
//! testing::set_table("blocked", [("7", "fraud")]);
//! assert_eq!(route(&Record::new("{}").with_key("7"))?, Verdict::Discard);
//! # Result::<()>::Ok(())
//! ```

use std::cell::RefCell;

use crate::answers::Answers;
use crate::batch::pack_keys;
#[cfg(not(target_arch = "wasm32"))]
use crate::testing::stand_in as router;
use crate::{Config, Result, call};

type Values = Answers<()>;

/// What one batch has looked up, by table. Two tests of one record must not see two values.
#[derive(Default)]
struct Known {
    call: u64,
    tables: Vec<(String, Values)>,
}

thread_local! {
    static KNOWN: RefCell<Known> = RefCell::default();
}

fn with_known<T>(table: &str, work: impl FnOnce(&mut Values) -> T) -> T {
    KNOWN.with_borrow_mut(|known| {
        if std::mem::replace(&mut known.call, call::number()) != known.call {
            known.tables.iter_mut().for_each(|(_, values)| values.clear());
        }
        match known.tables.iter_mut().find(|(name, _)| name == table) {
            Some((_, values)) => work(values),
            None => work(&mut known.tables.push_mut((table.to_owned(), Values::default())).1),
        }
    })
}

/// The table's `format`, and its `proto` if it has one. From `configure`, this checks that there is such a table.
pub fn settings(table: &str) -> Result<Config> {
    router::table_settings(table).map(Config::new)
}

/// `None` if the table has no such key. Within one batch, a key keeps its value.
pub fn lookup(table: &str, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
    let key = key.as_ref();
    if call::record().is_none() {
        return router::lookup(table, key);
    }
    with_known(table, |values| match values.get(key) {
        Some((value, ())) => Ok(value.map(Vec::from)),
        None => router::lookup(table, key).inspect(|value| values.set(key, value.as_deref(), ())),
    })
}

/// Asks for many keys at once, from [`on_batch`](crate::Module::on_batch). A `lookup` of one then stays in the module.
pub fn prefetch(table: &str, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
    let keys = pack_keys(keys);
    let answer = router::lookup_many(table, &keys)?;
    with_known(table, |values| values.add(&keys, &answer, |_| Some(())));
    Ok(())
}

#[cfg(target_arch = "wasm32")]
mod router {
    use crate::component::bindings::router::guest::tables;
    use crate::{Error, Result};

    pub fn table_settings(table: &str) -> Result<String> {
        tables::settings(table).map_err(|failure| Error::msg(failure.message))
    }

    pub fn lookup(table: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        tables::lookup(table, key).map_err(|failure| Error::msg(failure.message))
    }

    pub fn lookup_many(table: &str, keys: &[u8]) -> Result<Vec<u8>> {
        tables::lookup_many(table, keys).map_err(|failure| Error::msg(failure.message))
    }
}

//! The job's lookup tables. A process has one copy of each, which one thread fills and every worker reads.

use parking_lot::RwLock;
use tracing::warn;

use crate::byte_map::{ByteMap, Entry, NEVER};
use crate::{Batch, Metrics, Problem, Size, TableMetrics, Text, nearest};

const SUSPICIOUS_MISSES: u64 = 1000;

pub struct Table {
    pub name: String,
    /// What the contract's `settings` gives.
    pub settings: String,
    pub metrics: TableMetrics,
    entries: RwLock<ByteMap>,
}

pub struct Tables {
    tables: Vec<Table>,
    limit: Size,
}

impl Default for Tables {
    fn default() -> Self {
        Self { tables: Vec::new(), limit: Size(0) }
    }
}

impl Tables {
    /// Each has its name and its settings, and begins empty.
    pub fn new(tables: impl IntoIterator<Item = (String, String)>, limit: Size, metrics: &Metrics) -> Self {
        let table = |(name, settings): (String, _)| Table {
            metrics: metrics.table(&name),
            name,
            settings,
            entries: RwLock::default(),
        };
        Self { tables: tables.into_iter().map(table).collect(), limit }
    }

    pub fn named(&self, name: &str) -> Result<&Table, Problem> {
        self.tables.iter().find(|table| table.name == name).ok_or_else(|| {
            let help = match nearest(name, self.tables.iter().map(|table| &*table.name)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "add it under `tables` in a config file".to_owned(),
            };
            // The name may come from a record.
            Problem::invalid(format!("there is no table `{}`", &name[..name.floor_char_boundary(100)])).help(help)
        })
    }

    /// A tombstone deletes its key, and a record without a key is left out.
    pub fn update(&self, table: &Table, batch: &Batch) -> Result<(), Problem> {
        let mut entries = table.entries.write();
        let result = self.apply(table, &mut entries, batch);
        table.report(&entries);
        result
    }

    /// Gives a table all that `read` passes on, in place of what it had. If that fails, it stays as it was.
    pub fn replace(
        &self,
        table: &Table,
        read: impl FnOnce(&mut dyn FnMut(&Batch) -> Result<(), Problem>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let mut entries = ByteMap::default();
        read(&mut |batch| self.apply(table, &mut entries, batch))?;
        table.report(&entries);
        std::mem::swap(&mut *table.entries.write(), &mut entries);
        Ok(())
    }

    fn apply(&self, table: &Table, entries: &mut ByteMap, batch: &Batch) -> Result<(), Problem> {
        for index in 0..batch.len() {
            match batch.record(index).parts() {
                (Some(key), Some(value), _) => entries.put(Entry { key, value, expires: NEVER }),
                (Some(key), None, _) => entries.remove(key),
                (None, ..) => {}
            }
        }
        let others = self.tables.iter().filter(|other| other.name != table.name);
        if entries.bytes() + others.map(|other| other.metrics.bytes.get() as usize).sum::<usize>() > self.limit.0 {
            let message = format!("with `{}`, the tables are over `limits.tables` ({})", table.name, self.limit);
            return Err(Problem::failed(message).help("raise that limit; nothing is lost"));
        }
        Ok(())
    }
}

impl Table {
    /// Gives `found` the value of each key, for as long as it returns true.
    pub fn look_up<'k>(&self, keys: impl IntoIterator<Item = &'k [u8]>, mut found: impl FnMut(Option<&[u8]>) -> bool) {
        self.entries.read().get_each(keys, |entry| {
            let value = entry.map(|entry| entry.value);
            let earlier = if value.is_some() { &self.metrics.hits } else { &self.metrics.misses }.inc();
            if earlier + 1 == SUSPICIOUS_MISSES && self.metrics.hits.get() == 0 {
                warn!(
                    "the table `{}` has had none of the first {SUSPICIOUS_MISSES} keys; they must be its own byte for byte, without quotes or a frame",
                    Text(&self.name)
                );
            }
            found(value)
        });
    }

    fn report(&self, entries: &ByteMap) {
        self.metrics.entries.set(entries.len() as i64);
        self.metrics.bytes.set(entries.bytes() as i64);
    }
}

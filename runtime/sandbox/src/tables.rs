//! The contract's `tables` interface.

use router_core::{Problem, Table};
use wasmtime::Result;

use super::bindings::tables;
use super::bindings::types::Failure;
use super::exchange::{self, FULL_ANSWER};
use super::host::State;

impl State {
    fn table(&self, name: &str) -> Result<&Table, Failure> {
        // In the form that a module's own error has, which it can pass on.
        let failure = |Problem { message, help, .. }| match self.declared {
            Some(_) => Failure { message: format!("{message}\nhelp: {}", help.unwrap_or_default()) },
            None => Failure { message: format!("{message}; {}", help.unwrap_or_default()) },
        };
        self.services.tables.named(name).map_err(failure)
    }

    fn loaded_table(&self, name: &str) -> Result<&Table, Failure> {
        match self.declared {
            Some(_) => Err(Failure { message: "the tables are not loaded yet during `configure`".to_owned() }),
            None => self.table(name),
        }
    }
}

impl tables::Host for State {
    fn settings(&mut self, table: String) -> Result<Result<String, Failure>> {
        Ok(self.table(&table).map(|table| table.settings.clone()))
    }

    fn lookup(&mut self, table: String, key: Vec<u8>) -> Result<Result<Option<Vec<u8>>, Failure>> {
        Ok(self.loaded_table(&table).map(|table| {
            let mut found = None;
            table.look_up([&key[..]], |value| {
                found = value.map(Vec::from);
                true
            });
            found
        }))
    }

    fn lookup_many(&mut self, table: String, keys: Vec<u8>) -> Result<Result<Vec<u8>, Failure>> {
        let keys = exchange::keys(&keys)?;
        Ok(self.loaded_table(&table).map(|table| {
            let mut answer = Vec::new();
            table.look_up(keys, |value| {
                exchange::put_bytes(&mut answer, value);
                answer.len() <= FULL_ANSWER
            });
            answer
        }))
    }
}

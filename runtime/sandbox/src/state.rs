//! The contract's `state` interface.

use bytes::Buf;
use router_core::{ModuleState, NEVER, WriteError};
use wasmtime::{Result, bail, ensure};

use super::bindings::state;
use super::exchange::{self, FULL_ANSWER};
use super::host::{Interruption, State};

/// About what the router keeps for a write, beside its key and its value.
const WRITE_OVERHEAD: usize = 128;

/// A partition's state, while a hook that decides has it.
#[derive(Default)]
pub struct Loan {
    state: ModuleState,
    is_open: bool,
    written_bytes: usize,
}

impl Loan {
    /// Call it before the hook, and again after it.
    pub fn swap(&mut self, state: &mut ModuleState) {
        std::mem::swap(&mut self.state, state);
        (self.is_open, self.written_bytes) = (!self.is_open, 0);
    }
}

impl State {
    fn lent(&mut self) -> Result<&mut ModuleState> {
        ensure!(
            self.loan.is_open,
            "it uses state, which only `on-consume`, `route` and `on-send` can, after `configure` has declared it"
        );
        Ok(&mut self.loan.state)
    }

    fn write(&mut self, message: u32, key: &[u8], value: Option<&[u8]>, expires: i64) -> Result<()> {
        let limit = self.module.limits.record_size;
        self.loan.written_bytes += WRITE_OVERHEAD + key.len() + value.map_or(0, <[u8]>::len);
        if self.loan.written_bytes > limit.0 {
            bail!(Interruption::TooLarge(format!("it writes more state than `limits.record_size` ({limit}) at once")));
        }
        match self.lent()?.write(message as usize, key, value, expires) {
            Err(error @ WriteError::TooLarge) => bail!(Interruption::TooLarge(error.to_string())),
            other => Ok(other?),
        }
    }
}

impl state::Host for State {
    fn declare(&mut self) -> Result<()> {
        if let Some(declared) = &mut self.declared {
            declared.uses_state = true;
        }
        Ok(())
    }

    fn time(&mut self) -> Result<i64> {
        Ok(self.lent()?.times().next().unwrap_or(0))
    }

    fn get(&mut self, key: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let time = self.time()?;
        Ok(self.lent()?.get(&key).filter(|entry| time < entry.expires).map(|entry| entry.value.to_vec()))
    }

    fn put(&mut self, key: Vec<u8>, value: Vec<u8>, lifetime: Option<u64>) -> Result<()> {
        let time = self.time()?;
        self.write(0, &key, Some(&value), lifetime.map_or(NEVER, |lifetime| time.saturating_add_unsigned(lifetime)))
    }

    fn remove(&mut self, key: Vec<u8>) -> Result<()> {
        self.write(0, &key, None, NEVER)
    }

    fn times(&mut self) -> Result<Vec<i64>> {
        Ok(self.lent()?.times().collect())
    }

    fn get_many(&mut self, keys: Vec<u8>) -> Result<Vec<u8>> {
        let (state, mut answer) = (self.lent()?, Vec::new());
        state.get_each(exchange::keys(&keys)?, |entry| {
            answer.extend_from_slice(&entry.map_or(NEVER, |entry| entry.expires).to_le_bytes());
            exchange::put_bytes(&mut answer, entry.map(|entry| entry.value));
            answer.len() <= FULL_ANSWER
        });
        Ok(answer)
    }

    fn write_many(&mut self, writes: Vec<u8>) -> Result<()> {
        let mut rest = &writes[..];
        while !rest.is_empty() {
            let (message, expires) = (rest.try_get_u32_le(), rest.try_get_i64_le());
            let (key, value) = (exchange::take_bytes(&mut rest), exchange::take_bytes(&mut rest));
            let (Ok(message), Ok(expires), Some(Some(key)), Some(value)) = (message, expires, key, value) else {
                bail!("its writes are not packed as the contract says");
            };
            self.write(message, key, value, expires)?;
        }
        Ok(())
    }
}

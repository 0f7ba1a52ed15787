//! One life of an instance, from its start to its first fault, with every call inside the limits.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use router_core::{Cause, Failure, Fault, InvalidTopic};
use wasmtime::{Trap, UpdateDeadline, WasmBacktrace, bail};
use wasmtime_wasi::I32Exit;

use super::engine::CALLS;
use super::guest_log::GuestLog;
use super::host::{Interruption, State};
use super::schemas::Waits;
use super::{Module, Services};

pub struct Store {
    store: wasmtime::Store<State>,
    module: Arc<Module>,
    services: Services,
    log: GuestLog,
}

impl Store {
    pub fn new(module: &Arc<Module>, services: &Services, log: &GuestLog) -> Self {
        // The router's own structures for a verdict count as well as its bytes.
        const STRUCTURE: usize = 1 << 20;
        let mut store = wasmtime::Store::new(module.linked.engine(), State::new(module, services, log));
        store.limiter(|state| state);
        store.set_hostcall_fuel(module.limits.record_size.0 + STRUCTURE);
        store.epoch_deadline_callback(|store| {
            if Instant::now() >= store.data().deadline {
                bail!(Interruption::Time);
            }
            Ok(UpdateDeadline::Continue(1))
        });
        Self { store, module: Arc::clone(module), services: services.clone(), log: log.clone() }
    }

    pub fn state(&mut self) -> &mut State {
        self.store.data_mut()
    }

    pub fn call<T>(
        &mut self,
        call: impl FnOnce(&mut wasmtime::Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.state().deadline = Instant::now() + self.module.limits.time.0;
        self.state().waits = Waits::default();
        self.store.set_epoch_deadline(1);
        CALLS.fetch_add(1, Ordering::Relaxed);
        let result = call(&mut self.store);
        CALLS.fetch_sub(1, Ordering::Relaxed);
        let last_words = self.log.end_call();
        let counts = std::mem::take(&mut self.state().counts);
        let deadline = self.state().deadline;
        match result {
            // A sleep that was cut short can return to the router before the guest is interrupted.
            Ok(_) if Instant::now() >= deadline => Err(self.fault(&Interruption::Time.into(), "")),
            Ok(value) => {
                if !counts.is_empty() {
                    self.services.metrics.guests.add(counts);
                }
                Ok(value)
            }
            Err(error) => Err(self.fault(&error, &last_words)),
        }
    }

    fn fault(&self, error: &wasmtime::Error, last_words: &str) -> Fault {
        let limits = &self.module.limits;
        let root = error.root_cause().to_string();
        let (cause, message) = match (error.downcast_ref::<Interruption>(), error.downcast_ref::<Trap>()) {
            (Some(Interruption::Outage(reason)), _) => return Fault::Outage(reason.clone()),
            (Some(Interruption::TooLarge(why)), _) => (Cause::SizeLimit, why.clone()),
            (Some(Interruption::Time), _) => {
                (Cause::TimeLimit, format!("the call is over `limits.time` ({:?})", limits.time.0))
            }
            (Some(Interruption::Memory), _) => {
                (Cause::MemoryLimit, format!("it needs more than `limits.memory` ({})", limits.memory))
            }
            (_, Some(Trap::StackOverflow)) => {
                (Cause::StackLimit, format!("its calls nest deeper than `limits.stack` ({})", limits.stack))
            }
            // A module declares the topics that its config names.
            _ if error.downcast_ref::<InvalidTopic>().is_some() => (Cause::Error, root),
            // Wasmtime keeps the type of this error to itself.
            _ if root.contains("fuel allocated for hostcalls") => (
                Cause::SizeLimit,
                format!("what it hands over is more than `limits.record_size` ({})", limits.record_size),
            ),
            _ => {
                let what =
                    error.downcast_ref().map_or(root, |I32Exit(status)| format!("it exited with status {status}"));
                let message = match (last_words, function(error)) {
                    ("", Some(function)) => format!("{what}, in `{function}`"),
                    ("", None) => what,
                    _ => format!("{last_words} ({what})"),
                };
                (Cause::Trap, message)
            }
        };
        Fault::Crash(Failure::new(cause, &message, None))
    }
}

fn function(error: &wasmtime::Error) -> Option<&str> {
    error.downcast_ref::<WasmBacktrace>()?.frames().first()?.func_name()
}

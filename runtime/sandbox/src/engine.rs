//! The one WebAssembly engine of the process, and the clock that interrupts its guests.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use router_config::Limits;
use router_core::Problem;
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine};

use super::cache::Cache;
use super::host::State;
use super::{compiler, linker, wrap};

/// How often a running guest is checked against its time limit.
pub const TICK: Duration = Duration::from_millis(10);

/// While no guest runs. At the full rate, ticking would be most of an idle router's work.
const IDLE_TICK: Duration = Duration::from_millis(100);

/// How many calls into guests are running.
pub static CALLS: AtomicUsize = AtomicUsize::new(0);

/// What the router itself may need on a thread that runs guests.
const HOST_STACK: usize = 8 << 20;

pub struct Sandbox {
    engine: Engine,
    pub(super) linker: Linker<State>,
    pub(super) limits: Limits,
    cache: Option<Cache>,
}

impl Sandbox {
    pub fn new(limits: &Limits) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).max_wasm_stack(limits.stack.0).async_stack_size(limits.stack.0 + HOST_STACK);
        // A trap is reported by its function's name, which takes neither, and they cost time to compile and memory.
        config.generate_address_map(false).native_unwind_info(false);
        let engine = Engine::new(&config)?;

        let ticking = engine.weak();
        let tick = move || {
            while ticking.upgrade().inspect(Engine::increment_epoch).is_some() {
                thread::sleep(if CALLS.load(Ordering::Relaxed) > 0 { TICK } else { IDLE_TICK });
            }
        };
        thread::Builder::new().name("epoch".to_owned()).spawn(tick).context("cannot start a thread")?;
        Ok(Self { linker: linker::new(&engine)?, cache: Cache::open(&engine), limits: limits.clone(), engine })
    }

    /// A guest runs on its caller's stack, so every thread that calls one must come from here.
    pub fn thread(&self, name: &str) -> thread::Builder {
        thread::Builder::new().name(name.to_owned()).stack_size(self.limits.stack.0 + HOST_STACK)
    }

    pub(super) fn compile(&self, name: &str, bytes: &[u8], digest: &str) -> Result<Component, Problem> {
        if let Some(component) = self.cache.as_ref().and_then(|cache| cache.load(&self.engine, digest)) {
            return Ok(component);
        }
        const SLOW_TO_COMPILE: usize = 2 << 20;
        if bytes.len() > SLOW_TO_COMPILE {
            tracing::info!("compiling `{name}`, which takes a while the first time");
        }
        let keep = |component: &Component| {
            if let Some(cache) = &self.cache {
                cache.store(digest, component);
            }
        };
        compiler::compile(&self.engine, &wrap::as_component(name, bytes)?, keep)
            .map_err(|error| wrap::damaged(name, &error))
    }
}

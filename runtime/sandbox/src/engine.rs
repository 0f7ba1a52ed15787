//! The WebAssembly engine that the jobs of a process share, and the clock that interrupts its guests.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use router_core::{Problem, Size};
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

/// An engine has one limit for the stack, so there is one for each that is asked for.
pub struct Sandboxes {
    by_stack: Mutex<BTreeMap<usize, Arc<Sandbox>>>,
    pub cache: Option<Arc<Cache>>,
}

impl Sandboxes {
    pub fn open() -> Self {
        Self { by_stack: Mutex::default(), cache: Cache::open().map(Arc::new) }
    }

    pub fn with_stack(&self, stack: Size) -> Result<Arc<Sandbox>, Problem> {
        let mut known = self.by_stack.lock();
        if let Some(sandbox) = known.get(&stack.0) {
            return Ok(Arc::clone(sandbox));
        }
        let new = Sandbox::new(stack.0, self.cache.clone()).map_err(|error| Problem::from_error(&error))?;
        Ok(Arc::clone(known.entry(stack.0).or_insert(Arc::new(new))))
    }
}

pub struct Sandbox {
    engine: Engine,
    pub(super) linker: Linker<State>,
    stack: usize,
    pub cache: Option<Arc<Cache>>,
    /// By digest, for as long as a module has them.
    in_use: Mutex<HashMap<String, Weak<Component>>>,
    /// One at a time, because compiling takes every core, and hundreds of MiB.
    compiling: Mutex<()>,
}

impl Sandbox {
    fn new(stack: usize, cache: Option<Arc<Cache>>) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).max_wasm_stack(stack).async_stack_size(stack + HOST_STACK);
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
        let (in_use, compiling) = Default::default();
        Ok(Self { linker: linker::new(&engine)?, stack, cache, in_use, compiling, engine })
    }

    /// A guest runs on its caller's stack, so every thread that calls one must come from here.
    pub fn thread(&self, name: &str) -> thread::Builder {
        thread::Builder::new().name(name.to_owned()).stack_size(self.stack + HOST_STACK)
    }

    /// The code of a module that is in use is shared.
    pub(super) fn component(&self, name: &str, bytes: &[u8], digest: &str) -> Result<Arc<Component>, Problem> {
        let shared = || self.in_use.lock().get(digest)?.upgrade();
        if let Some(component) = shared() {
            return Ok(component);
        }
        let _turn = self.compiling.lock();
        let component = shared().map_or_else(|| self.compile(name, bytes, digest).map(Arc::new), Ok)?;
        let mut in_use = self.in_use.lock();
        in_use.retain(|_, component| component.strong_count() > 0);
        in_use.insert(digest.to_owned(), Arc::downgrade(&component));
        Ok(component)
    }

    fn compile(&self, name: &str, bytes: &[u8], digest: &str) -> Result<Component, Problem> {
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

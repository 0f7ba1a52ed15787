//! Compiles a module on threads that end with it, so that the memory which it took can go back to the system.

use std::panic::{self, AssertUnwindSafe};

use rayon::{ThreadBuilder, ThreadPoolBuilder};
use wasmtime::component::Component;
use wasmtime::{Engine, Result, format_err};

pub const COMPILER_THREAD: &str = "compiler";

/// `then` runs on those threads too.
pub fn compile(engine: &Engine, bytes: &[u8], then: impl FnOnce(&Component) + Send) -> Result<Component> {
    let work = || Component::new(engine, bytes).inspect(then);
    let threads = ThreadPoolBuilder::new().thread_name(|_| COMPILER_THREAD.to_owned());
    let compiled = threads.build_scoped(ThreadBuilder::run, |threads| {
        // The compiler is not ours, and its input is anyone's.
        panic::catch_unwind(AssertUnwindSafe(|| threads.install(work)))
    });
    compiled?.unwrap_or_else(|_| Err(format_err!("the compiler gave up on it")))
}

/// The allocator would keep hundreds of MiB for the next large module.
pub fn return_memory() {
    mimalloc::collect(true);
}

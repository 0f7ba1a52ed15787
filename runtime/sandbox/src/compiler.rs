//! Compiles a module on threads that end with it, so that the memory which it took can go back to the system.

use std::panic::{self, AssertUnwindSafe};

use rayon::{ThreadBuilder, ThreadPoolBuilder};
use wasmtime::component::Component;
use wasmtime::{Engine, Result, format_err};

pub const COMPILER_THREAD: &str = "compiler";

/// `then` runs on those threads too.
pub fn compile(engine: &Engine, bytes: &[u8], then: impl FnOnce(&Component) + Send) -> Result<Component> {
    on_compiler_threads(|| Component::new(engine, bytes).inspect(then))?
}

/// For code that is not ours, on input that is anyone's. A panic there is an error, and does not end the process.
pub fn on_compiler_threads<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    let threads = ThreadPoolBuilder::new().thread_name(|_| COMPILER_THREAD.to_owned());
    let result = threads
        .build_scoped(ThreadBuilder::run, |threads| panic::catch_unwind(AssertUnwindSafe(|| threads.install(work))));
    result?.map_err(|_| format_err!("the compiler gave up on it"))
}

/// The allocator would keep hundreds of MiB for the next large module.
pub fn return_memory() {
    mimalloc::collect(true);
}

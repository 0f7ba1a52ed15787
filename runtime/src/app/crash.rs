//! Ends the process when any of its threads panics.
//!
//! Unwinding would drop a consumer, which can wait for ever, and the run would look healthy without that thread.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::time::Duration;
use std::{panic, process, thread};

use router_core::Problem;
use router_sandbox::COMPILER_THREAD;

use crate::telemetry;

pub fn exit_on_panic() {
    panic::set_hook(Box::new(|panic| {
        let thread = thread::current();
        // A module that the compiler panics on is refused.
        if thread.name() == Some(COMPILER_THREAD) {
            return;
        }
        let (name, backtrace) = (thread.name().unwrap_or("unnamed"), Backtrace::capture());
        let trace =
            if backtrace.status() == BacktraceStatus::Captured { format!(" {backtrace}") } else { String::new() };
        let message = format!("the router crashed, which is a bug: its thread `{name}` {panic}{trace}");
        telemetry::report(&Problem::failed(message).help("please report it; nothing unwritten was committed"));
        exit(1);
    }));
}

/// Without waiting for any thread but the log's.
pub fn exit(status: i32) -> ! {
    telemetry::flush(Duration::from_secs(1));
    process::exit(status)
}

#[cfg(test)]
mod tests {
    use std::env;
    use std::process::Command;

    use super::*;

    /// As a consumer can, whose group waits for an answer.
    struct HangsWhenDropped;

    impl Drop for HangsWhenDropped {
        fn drop(&mut self) {
            thread::park_timeout(Duration::from_secs(120));
        }
    }

    #[test]
    fn a_panic_on_a_worker_ends_the_process_with_1_before_anything_is_dropped() {
        const IS_CHILD: &str = "ROUTER_TEST_CRASHES";
        if env::var_os(IS_CHILD).is_some() {
            exit_on_panic();
            let worker = thread::Builder::new().name("worker-0".to_owned()).spawn(|| {
                let _consumer = HangsWhenDropped;
                panic!("on purpose");
            });
            return drop(worker.unwrap().join());
        }
        let mut itself = Command::new(env::current_exe().unwrap());
        let output = itself.args(["--exact", thread::current().name().unwrap()]).env(IS_CHILD, "1").output().unwrap();

        let log = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && log.contains("`worker-0`") && log.contains("on purpose"),
            "{output:?}"
        );
    }
}

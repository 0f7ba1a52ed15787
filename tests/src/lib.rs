//! What the black-box suites and the benchmark share: a real broker, the router as a process, and
//! readers and writers that use none of the router's code. A helper that cannot do its job panics.

mod audit;
mod authority;
mod broker;
mod client;
mod feeder;
pub mod manual;
mod oci_registry;
mod old_broker;
mod project;
mod random_json;
mod record;
mod registry;
mod relay;
mod router;
mod state;
mod upgrade;
mod wait;
mod web;
mod writer;

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;

pub use audit::Audit;
pub use authority::Identity;
pub use broker::{Broker, Node, java, set};
pub use feeder::{Feeder, numbered};
pub use oci_registry::OciRegistry;
pub use old_broker::OldBroker;
pub use project::{LANGUAGES, Project};
pub use random_json::Question;
pub use record::Record;
pub use registry::Registry;
pub use relay::Relay;
pub use router::{Finished, Router, Running};
pub use state::state_topic;
pub use upgrade::rolling_upgrade;
pub use wait::{eventually, until};
pub use web::{Request, serve_web, serve_web_with};
pub use writer::Writer;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are inside the workspace")
}

/// Runs a source file of the project's with Kafka's libraries, and returns the lines that it prints.
pub fn run_java(source: &str, arguments: &[&str], stdin: &str) -> Vec<String> {
    let mut program = java(&root().join(source).to_string_lossy());
    let mut program = program.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("Java");
    program.stdin.take().expect("its stdin").write_all(stdin.as_bytes()).expect("it reads");
    let output = program.wait_with_output().expect("its output");
    assert!(output.status.success(), "{source} refuses:\n{stdin}");
    String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect()
}

/// The router of the last release.
pub fn last_release() -> PathBuf {
    std::env::var_os("LAST_RELEASE").expect("the scripts set LAST_RELEASE").into()
}

/// The path of an example module, or of one from `tests/guests`.
pub fn module(name: &str) -> String {
    built(root().join(format!("target/modules/{name}.wasm"))).display().to_string()
}

/// The same module with another digest.
pub fn variant(mut module: Vec<u8>, number: u64) -> Vec<u8> {
    const CUSTOM_SECTION_NAMED_N: [u8; 4] = [0, 10, 1, b'n'];
    module.extend(CUSTOM_SECTION_NAMED_N.into_iter().chain(number.to_le_bytes()));
    module
}

fn built(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} is not built; run scripts/test", path.display());
    path
}

/// Another test can take one before it is used, so a caller tries again.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
    listeners.map(|listener| listener.local_addr().expect("its address").port())
}

/// `signal` is a name such as `TERM`.
pub fn signal(process: u32, signal: &str) -> bool {
    let status = std::process::Command::new("sh").args(["-c", &format!("kill -{signal} {process}")]).status();
    status.is_ok_and(|status| status.success())
}

/// A process's user and system time, of all its threads.
pub fn cpu_nanoseconds(process: u32) -> f64 {
    /// `USER_HZ` is 100 on every Linux.
    const TICK_NANOSECONDS: f64 = 1e7;
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).expect("its status");
    let ticks = stat.rsplit_once(") ").expect("its name").1.split(' ').skip(11).take(2);
    ticks.map(|field| field.parse::<f64>().expect("a number")).sum::<f64>() * TICK_NANOSECONDS
}

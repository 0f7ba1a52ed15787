//! `router`: a Kafka content router whose logic is sandboxed WebAssembly.

mod app;
mod cli;
mod driver;
mod oci;
mod project;
mod registry;
mod telemetry;

/// It also serves librdkafka, which allocates several times for each record.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}

//! The bare loop with the router's allocator and a small prefetch: the least that a job on librdkafka can cost.
//!
//! It is a program of its own, because the allocator serves a whole process.

mod bare_loop;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Small queues stay in the processor's cache.
const PREFETCH: [(&str, &str); 5] = [
    ("fetch.queue.backoff.ms", "3"),
    ("queued.max.messages.kbytes", "4096"),
    ("queued.min.messages", "16384"),
    ("fetch.max.bytes", "524288"),
    ("message.max.bytes", "524288"),
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [brokers, from, to] = &arguments[..] else { panic!("give the brokers, the source and the destination") };
    bare_loop::run(brokers, from, to, false, &PREFETCH)
}

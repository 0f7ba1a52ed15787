//! Saves a module again and again under steady load, and watches the output as a consumer would.

use std::fs;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::Headers;
use rdkafka::{Message, Offset, TopicPartitionList};
use wasm_router_tests::{Broker, Feeder, Router, module, variant};

use crate::median;

const RELOADS: usize = 50;
const PER_SECOND: u64 = 5000;
/// How long the flow is watched after each change-over, and then again with nothing happening.
const AFTERMATH: Duration = Duration::from_millis(200);

struct Output {
    consumer: BaseConsumer,
    last_arrival: Instant,
    last_gap: Duration,
}

impl Output {
    /// Reads until `is_enough` says so of a record's version. Returns the longest gap between records, in ms.
    fn watch(&mut self, mut is_enough: impl FnMut(&[u8]) -> bool) -> f64 {
        let mut longest = Duration::ZERO;
        loop {
            let message = self.consumer.poll(Duration::from_secs(30)).expect("the flow goes on");
            let Ok(message) = message else { continue };
            self.last_gap = std::mem::replace(&mut self.last_arrival, Instant::now()).elapsed();
            longest = longest.max(self.last_gap);
            let version = message.headers().and_then(|headers| headers.iter().last()?.value).expect("a version");
            if is_enough(version) {
                return longest.as_secs_f64() * 1000.0;
            }
        }
    }

    fn watch_for(&mut self, duration: Duration) -> f64 {
        let started = Instant::now();
        self.watch(|_| started.elapsed() >= duration)
    }
}

pub fn run() {
    let kafka = Broker::start_for_benchmark();
    let (source, copy) = (kafka.topic("source", 1), kafka.topic("copy", 1));
    let versions = ["a", "b"].map(|name| (name, fs::read(module(&format!("stamp_{name}"))).expect("a module")));
    let router = Router::between(&kafka, &source, &copy)
        .with("--module live.wasm -X linger.ms=0")
        .env("ROUTER_CACHE_DIR", "cache")
        .file("live.wasm", &versions[0].1);
    let (running, feeder) = (router.serve(), Feeder::start_lingering(&kafka, &source, PER_SECOND, "0"));

    let mut partition = TopicPartitionList::new();
    partition.add_partition_offset(&copy, 0, Offset::Beginning).expect("an offset");
    let mut output =
        Output { consumer: kafka.consumer("watcher"), last_arrival: Instant::now(), last_gap: Duration::ZERO };
    output.consumer.assign(&partition).expect("an assignment");
    // The broker's compiler needs this long to warm up.
    output.watch_for(Duration::from_secs(20));

    let (mut delays, mut gaps, mut quiet_gaps, mut memory) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut pauses = Vec::new();
    for reload in 1..=RELOADS {
        let (name, bytes) = &versions[reload % 2];
        let saved = Instant::now();
        // A digest that was never seen, so it is compiled as a real change would be.
        fs::write(router.path("live.wasm"), variant(bytes.clone(), reload as u64)).expect("a saved module");
        let before = output.watch(|version| version == name.as_bytes());
        delays.push(saved.elapsed().as_secs_f64() * 1000.0);
        pauses.push(output.last_gap.as_secs_f64() * 1000.0);
        gaps.push(before.max(output.watch_for(AFTERMATH)));
        quiet_gaps.push(output.watch_for(saved.elapsed()));
        memory.push(running.mebibytes("VmRSS").expect("its memory"));
    }
    feeder.finish();
    running.stop();

    println!(
        "\n{RELOADS} reloads of a {} KiB Rust module, at {PER_SECOND} records a second\n",
        versions[0].1.len() / 1024
    );
    println!("| Milliseconds | Median | Worst |\n|---|---|---|");
    for (name, values) in [
        ("from saving the file to its first record", delays),
        ("from the old version's last record to the new one's first", pauses),
        ("longest gap in the output around a reload, compiling included", gaps),
        ("the same, for as long, with no reload", quiet_gaps),
    ] {
        println!(
            "| {name} | {:.1} | {:.1} |",
            median(values.iter().copied()),
            values.iter().copied().fold(0.0, f64::max)
        );
    }
    let (early, late) = (median(memory[5..15].iter().copied()), median(memory[RELOADS - 10..].iter().copied()));
    println!(
        "\nResident memory: {early:.0} MiB over reloads 6 to 15, and {late:.0} MiB over the last ten ({:.2} times).",
        late / early
    );
}

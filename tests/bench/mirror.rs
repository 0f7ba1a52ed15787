//! A copy from one cluster to another, against MirrorMaker 2. At a distance, both run beside the destination.

use std::env;
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use wasm_router_tests::{Broker, Relay, Router, serve_web};

use crate::contestants::{Contestant, Job};
use crate::encodings::{self, Encoding};
use crate::median;
use crate::trades::Workload;
use crate::turn::{Checksum, Figures, measure};

const ROUND_TRIP: Duration = Duration::from_millis(100);
/// What the destination's registry calls the trades' schema.
const NEW_ID: u8 = 77;
/// Both must give what a plain copy gives.
const COPY: Contestant = Contestant::Router(Job::Copy);

/// It only copies records, in large batches, with as many tasks as there are cores.
const TUNING: &str = "
tasks.max=2
emit.heartbeats.enabled=false
emit.checkpoints.enabled=false
emit.offset-syncs.enabled=false
sync.topic.acls.enabled=false
sync.topic.configs.enabled=false
replication.factor=1
config.storage.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
offset.storage.partitions=1
status.storage.partitions=1
SOURCE.consumer.max.poll.records=5000
SOURCE.consumer.max.partition.fetch.bytes=2097152
SOURCE.consumer.receive.buffer.bytes=-1
target.producer.send.buffer.bytes=-1
target.producer.batch.size=262144
target.producer.linger.ms=20
target.producer.compression.type=lz4
target.producer.enable.idempotence=true
target.producer.max.in.flight.requests.per.connection=5
";

#[derive(Clone, Copy, PartialEq)]
enum Mirror {
    Maker,
    Router,
}

const MIRRORS: [(Mirror, &str); 2] = [(Mirror::Maker, "MirrorMaker 2"), (Mirror::Router, "Router")];

struct Turn<'a> {
    /// Where the contestant reaches the source.
    brokers: &'a str,
    source: &'a str,
    target: &'a Broker,
    workload: Workload,
}

pub fn run(records: u64, rounds: u32, only: &[String]) {
    let (relay, target) = (Relay::start(), Broker::start_for_benchmark());
    let kafka = Broker::start_for_benchmark_behind(&relay);
    relay.set_round_trip(ROUND_TRIP);
    let small = Workload::of(records);
    let (near, far) = (("nearby", &kafka.address), ("100 ms away", &relay.address));
    let groups = [
        ("250 bytes", small, &[near, far][..]),
        ("1 KB", Workload { padding: 750, ..Workload::of(records / 2) }, &[near, far]),
        ("Avro with new ids", Workload { encoding: Encoding::Avro, ..small }, &[near]),
    ];
    println!("\n{records} trades, or half as many of 1 KB, medians of {rounds} turns\n");
    println!(
        "| Source | Contestant | CPU ns per record | Records/s | Peak MiB | CPU ratio | Speed ratio | Memory ratio |\n{}",
        "|---".repeat(8) + "|"
    );
    for (kind, workload, places) in groups {
        let is_wanted = |place: &str| only.is_empty() || only.iter().any(|it| format!("{kind}, {place}").contains(it));
        let places: Vec<_> = places.iter().filter(|(place, ..)| is_wanted(place)).collect();
        if places.is_empty() {
            continue;
        }
        let source = kafka.topic("trades", workload.partitions);
        workload.write(&kafka.address, &source);
        let expected = Checksum::expected(COPY, workload);
        for (place, brokers) in places {
            let turn = Turn { brokers, source: &source, target: &target, workload };
            let turns: Vec<_> = (0..rounds).map(|_| MIRRORS.map(|(mirror, _)| turn.take(mirror, expected))).collect();
            let medians = |side: usize| {
                let figures: [fn(&Figures) -> f64; 3] =
                    [|it| it.cpu_per_record, |it| it.per_second, |it| it.peak_mebibytes];
                figures.map(|figure| median(turns.iter().map(|turn| figure(&turn[side]))))
            };
            for (side, (_, name)) in MIRRORS.iter().enumerate() {
                let [cpu, rate, memory] = medians(side);
                let ratios = [0, 1, 2].map(|it| format!("{:.2}", medians(side)[it] / medians(0)[it])).join(" | ");
                println!("| {kind}, {place} | {name} | {cpu:.0} | {rate:.0} | {memory:.0} | {ratios} |");
            }
        }
        kafka.delete(&source);
    }
}

impl Turn<'_> {
    fn take(&self, mirror: Mirror, expected: Checksum) -> Figures {
        let (alias, workload) = (self.target.name("east").replace('-', ""), self.workload);
        let copy = format!("{alias}.{}", self.source);
        self.target.create(&copy, workload.partitions, &[]);
        let total = self.target.watch_total(&copy);
        let command = match mirror {
            Mirror::Maker => self.mirror_maker(&alias),
            Mirror::Router => self.router(&alias),
        };
        let (running, figures) = measure(&command, workload, || total() as f64 / workload.records as f64);
        drop(running);

        let mut found = Checksum::default();
        self.target.visit(&copy, |mut record| {
            if let Some(value) =
                record.value.as_mut().filter(|_| mirror != Mirror::Maker && workload.encoding == Encoding::Avro)
            {
                assert_eq!(std::mem::replace(&mut value[4], Encoding::Avro as u8), NEW_ID);
            }
            found.add(COPY, &record);
        });
        assert_eq!(found, expected, "a contestant wrote other records than it should");
        self.target.delete(&copy);
        figures
    }

    fn router(&self, alias: &str) -> Router {
        let mut config = json!({
            "input": {"kafka": {"brokers": self.brokers, "topics": self.source, "group": alias}},
            "output": {"kafka": {"brokers": self.target.address, "topic": format!("{alias}.{{topic}}")}},
        });
        if self.workload.encoding == Encoding::Avro {
            let url = serve_web(None, |_| (200, json!({"id": NEW_ID, "version": 1}).to_string()));
            config["output"]["kafka"]["schema_registry"] = json!({"url": url, "copy": ["value"]});
            config["schema_registry"] = json!({"url": *encodings::REGISTRY});
        }
        Router::new("run").config(&config.to_string())
    }

    fn mirror_maker(&self, alias: &str) -> Router {
        let (Self { brokers, source, .. }, target) = (self, &self.target.address);
        let flow = format!(
            "clusters=SOURCE,target\nSOURCE.bootstrap.servers={brokers}\ntarget.bootstrap.servers={target}\nSOURCE->target.enabled=true\nSOURCE->target.topics={source}"
        );
        let libraries = env::var("MIRROR_MAKER").expect("scripts/bench sets MIRROR_MAKER");
        let java = Router::new("-Xmx512m -XX:+UseParallelGC -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp");
        let java = java.program(Path::new("java")).arg(&format!("{libraries}/*"));
        java.with("org.apache.kafka.connect.mirror.MirrorMaker mm2.properties")
            .file("mm2.properties", (flow + TUNING).replace("SOURCE", alias))
    }
}

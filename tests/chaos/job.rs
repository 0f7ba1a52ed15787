//! The job under test, and its checker, which knows from a record's number alone where it must end up.
//!
//! In half of its partitions the job rewrites, discards, fans out, asks for dead letters, and has the broker reject a
//! few records. The other half passes unchanged, so its batches are forwarded whole.
//!
//! With state, it first counts the records of each partition, and drops the second of each two. A copy with a wrong count
//! is an altered one, and so is a partition whose stored count is wrong at the end.

use std::fs;

use serde_json::json;
use wasm_router_tests::{Audit, Broker, Record, Router, module, numbered, state_topic, until, variant};

use crate::{Arguments, Delivery};

const PARTITIONS: i32 = 6;

pub struct Job {
    pub source: String,
    pub copy: String,
    twin: String,
    /// It has the copies for `twin`, if there is one.
    pub second_cluster: Option<Broker>,
    dead: String,
    router: Router,
    has_static_member: bool,
    has_state: bool,
}

fn is_unchanged(number: u64) -> bool {
    number % PARTITIONS as u64 >= 3
}

fn is_dead(number: u64) -> bool {
    !is_unchanged(number) && (number % 1000 == 7 || number % 30_000 == 20_005)
}

/// The same record without its count, or a wrong one if its count is.
fn uncounted(record: Record) -> Record {
    let count = record.text_of("number").parse().map_or(0, |number: u64| number / PARTITIONS as u64 + 1);
    if record.texts_of("count") == [count.to_string()] { record.without_headers("count") } else { Record::default() }
}

impl Job {
    /// The routers reach the cluster at `brokers`.
    pub fn new(kafka: &Broker, brokers: &str, delivery: Delivery, arguments: &Arguments) -> Self {
        let protocol = &arguments.protocol;
        let [source, copy, twin, dead] = ["source", "copy", "twin", "dead"].map(|stem| kafka.topic(stem, PARTITIONS));
        let second_cluster = (arguments.two_clusters && delivery == Delivery::AtLeastOnce).then(Broker::start);
        second_cluster.iter().for_each(|second| second.create(&twin, PARTITIONS, &[]));
        let output = if second_cluster.is_some() { "second:" } else { "" };
        let cases = json!([
            {"when": "partition >= 3"},
            {"when": "value.number % 10 == 1", "to": [copy, format!("{output}{twin}")]},
            {"when": "value.number % 1000 != 7"},
        ]);
        let mut properties = json!({
            "group.protocol": protocol,
            // So that some stalls outlast them.
            "request.timeout.ms": 1000,
            "socket.timeout.ms": 5000,
        });
        if protocol == "classic" {
            properties["session.timeout.ms"] = 4000.into();
        } else {
            // A member that missed the answer to a heartbeat can hold a rebalance up for this long.
            properties["max.poll.interval.ms"] = 20_000.into();
        }
        let mut config = json!({
            "input": {"kafka": {"brokers": brokers, "topics": source, "group": source, "properties": properties}},
            "modules": [
                {"use": "live.wasm"},
                {"use": "builtin:switch", "config": {"cases": [{"when": "partition >= 3 || !headers.number.endsWith('0')"}], "otherwise": "discard"}},
                {"use": "builtin:switch", "config": {"cases": cases, "otherwise": "dead_letter", "tombstones": "keep"}},
                // Brokers refuse a time that far ahead.
                {"use": "builtin:map", "config": {"when": "partition < 3 && value.number % 30000 == 20005", "timestamp": "timestamp * 2"}},
            ],
            "output": {"kafka": {"topic": copy}},
            "dead_letter": {"topic": dead},
            "delivery": delivery.name(),
            "data_path": "batches",
            "admin": {"listen": "127.0.0.1:0"},
        });
        if let Some(second) = &second_cluster {
            config["outputs"] = json!({"second": {"brokers": second.address}});
        }
        if let Some(modules) = config["modules"].as_array_mut().filter(|_| arguments.stateful) {
            let id = format!("value.number / {}", 2 * PARTITIONS);
            let dedupe = json!({"use": "builtin:dedupe", "config": {"id": id, "within": "10m"}});
            modules.splice(..0, [json!({"use": module("counter")}), dedupe]);
        }
        let router = Router::new("run").file("0.yaml", config.to_string());
        let mut fixed = config.clone();
        (fixed["instance_id"], fixed["input"]["kafka"]["properties"]["client.rack"]) = ("static".into(), "1".into());
        config["workers"] = 2.into();
        if arguments.mixed {
            config["data_path"] = "librdkafka".into();
        }
        let router = router.file("1.yaml", config.to_string()).file("static.yaml", fixed.to_string());
        // Under the newer protocol, a static member that crashed cannot return until its session has ended.
        let job = Self {
            source,
            copy,
            twin,
            second_cluster,
            dead,
            router,
            has_static_member: protocol == "classic",
            has_state: arguments.stateful,
        };
        job.install(0);
        // This fills the compile cache.
        job.router.with("0.yaml --input-format lines --output-format records").run().succeeds();
        job
    }

    /// One is a static member that reads from followers, and one has two workers.
    pub fn router(&self, index: usize) -> Router {
        self.router.with(if index == 0 && self.has_static_member {
            "static.yaml"
        } else {
            ["0.yaml", "1.yaml"][index % 2]
        })
    }

    /// The routers watch this file.
    pub fn install(&self, version: u64) {
        let bytes = fs::read(module("stamp_some")).expect("a module");
        fs::write(self.router.path("next.wasm"), variant(bytes, version)).expect("a file");
        fs::rename(self.router.path("next.wasm"), self.router.path("live.wasm")).expect("a rename");
    }

    /// Until it times out, a killed router's open transaction hides from readers all that was committed after it.
    pub fn await_transactions(&self, kafka: &Broker) {
        for topic in [&self.copy, &self.twin, &self.dead].into_iter().chain(&self.state_topic()) {
            let written = kafka.total_uncommitted(topic);
            until("every transaction to end", || kafka.total(topic) >= written);
        }
    }

    fn state_topic(&self) -> Option<String> {
        self.has_state.then(|| state_topic(&self.source, &self.source))
    }

    fn miscounted(&self, kafka: &Broker) -> Audit {
        let (counts, ends) = (kafka.read_counts(&self.source, "counter"), kafka.ends(&self.source));
        let right = counts.iter().zip(&ends).filter(|(count, end)| **count == **end as u64).count();
        Audit { altered: (ends.len() - right) as u64, ..Audit::CLEAN }
    }

    /// As a `read_committed` reader sees the three outputs.
    pub fn audit(&self, kafka: &Broker, records: u64) -> Audit {
        let is_first = |number: u64| !self.has_state || (number / PARTITIONS as u64).is_multiple_of(2);
        let unstamped = |record: Record| {
            let record = if self.has_state { uncounted(record) } else { record };
            let is_right = record.texts_of("stamp").len() == usize::from(record.partition < 3);
            if is_right { record.without_headers("stamp") } else { Record::default() }
        };
        let as_read = |letter: Record| {
            let [partition, timestamp] = ["partition", "timestamp"]
                .map(|part| letter.text_of(&format!("router.source.{part}")).parse().unwrap_or(0));
            letter.without_headers("router.").partition(partition as i32).at(timestamp)
        };
        let audits = [
            Audit::of_some(
                kafka,
                &self.copy,
                records,
                |number| is_first(number) && (is_unchanged(number) || (number % 10 != 0 && !is_dead(number))),
                unstamped,
            ),
            Audit::of_some(
                self.second_cluster.as_ref().unwrap_or(kafka),
                &self.twin,
                records,
                |number| is_first(number) && !is_unchanged(number) && number % 10 == 1,
                unstamped,
            ),
            // They go by their keys, so they have no order to keep.
            Audit {
                reordered: 0,
                ..Audit::of_some(kafka, &self.dead, records, |number| is_first(number) && is_dead(number), as_read)
            },
            // Any that is in the wrong cluster counts as altered.
            Audit {
                altered: self.second_cluster.as_ref().map_or(0, |_| kafka.total(&self.twin) as u64),
                ..Audit::CLEAN
            },
            if self.has_state { self.miscounted(kafka) } else { Audit::CLEAN },
        ];
        let sum = |count: fn(&Audit) -> u64| audits.iter().map(count).sum();
        Audit {
            lost: sum(|it| it.lost),
            duplicated: sum(|it| it.duplicated),
            reordered: sum(|it| it.reordered),
            altered: sum(|it| it.altered),
        }
    }

    pub fn remove(self, kafka: &Broker) {
        let state = self.state_topic();
        [self.source, self.copy, self.twin, self.dead].iter().chain(&state).for_each(|topic| kafka.delete(topic));
    }
}

/// Plants each kind of damage in a topic of the cluster, and insists that the checker reports just that.
pub fn prove_the_checker(kafka: &Broker) {
    let record = |number| numbered(number, 1);
    let mut flipped = record(1);
    flipped.value.iter_mut().for_each(|value| value[20] ^= 1);
    let plants = [
        ("a loss", vec![record(0), record(2)], Audit { lost: 1, ..Audit::CLEAN }),
        ("a swap", [0, 2, 1].map(record).into(), Audit { reordered: 1, ..Audit::CLEAN }),
        ("a duplicate", [0, 1, 1, 2].map(record).into(), Audit { duplicated: 1, ..Audit::CLEAN }),
        ("a flipped bit", vec![record(0), flipped, record(2)], Audit { altered: 1, ..Audit::CLEAN }),
    ];
    for (name, records, expected) in plants {
        let topic = kafka.topic("planted", 1);
        kafka.write(&topic, records);
        let audit = Audit::of(kafka, &topic, 3);
        assert!(audit == expected && !Delivery::ExactlyOnce.allows(&audit), "the checker misses {name}: {audit:?}");
        assert_eq!(Delivery::AtLeastOnce.allows(&audit), audit.duplicated > 0);
        eprintln!("the checker catches {name}");
        kafka.delete(&topic);
    }
}

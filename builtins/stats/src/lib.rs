//! `builtin:stats`: counts copies and follows commits, as a Kafka producer interceptor would.

use std::collections::BTreeMap;

use serde::Deserialize;
use wasm_router_sdk::{Acknowledgement, Config, Module, Position, Record, Result, Verdict, host, info};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {}

#[derive(Default)]
struct Stats {
    topics: BTreeMap<String, Totals>,
    committed: BTreeMap<(String, i32), i64>,
}

#[derive(Default)]
struct Totals {
    sent: u64,
    /// How many of those the router has been told of. Telling it for each copy would cost more than routing it.
    published: u64,
    acknowledged: u64,
    failed: u64,
}

impl Stats {
    fn totals(&mut self, topic: &str) -> &mut Totals {
        if !self.topics.contains_key(topic) {
            self.topics.insert(topic.to_owned(), Totals::default());
        }
        self.topics.get_mut(topic).expect("it was just added")
    }

    fn publish_sent(&mut self) {
        for (topic, totals) in self.topics.iter_mut().filter(|(_, totals)| totals.sent > totals.published) {
            host::count("sent", &[("topic", topic)], totals.sent - totals.published);
            totals.published = totals.sent;
        }
    }
}

wasm_router_sdk::export!(
    impl Module for Stats {
        fn configure(config: &Config) -> Result<Self> {
            config.parse().map(|Settings {}| Self::default())
        }

        fn on_send(&mut self, record: &Record) -> Result<Verdict> {
            self.totals(record.destination().unwrap_or(record.topic())).sent += 1;
            Ok(Verdict::Keep)
        }

        fn on_acknowledgement(&mut self, acknowledgements: &[Acknowledgement]) {
            self.publish_sent();
            let mut counts = BTreeMap::<_, u64>::new();
            acknowledgements.iter().for_each(|it| *counts.entry((&it.topic, it.error.is_none())).or_default() += 1);
            for ((topic, is_written), count) in counts {
                let Totals { acknowledged, failed, .. } = self.totals(topic);
                let (name, total) = if is_written { ("acknowledged", acknowledged) } else { ("failed", failed) };
                *total += count;
                host::count(name, &[("topic", topic)], count);
            }
        }

        fn on_commit(&mut self, offsets: &[Position]) {
            self.publish_sent();
            self.committed.extend(offsets.iter().map(|it| ((it.topic.clone(), it.partition), it.offset)));
        }

        fn close(&mut self) {
            self.publish_sent();
            for (topic, Totals { sent, acknowledged, failed, .. }) in &self.topics {
                info!("`{topic}`: sent={sent} acknowledged={acknowledged} failed={failed}");
            }
            let committed: Vec<_> = self.committed.iter().collect();
            for partitions in committed.chunk_by(|a, b| a.0.0 == b.0.0) {
                let offsets: Vec<_> = partitions.iter().map(|((_, number), offset)| format!("{number}={offset}")).collect();
                info!("`{}`: committed {}", partitions[0].0.0, offsets.join(" "));
            }
        }
    }
);

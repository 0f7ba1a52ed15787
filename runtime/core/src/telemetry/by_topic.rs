//! A counter for each topic, up to a limit, since a module or a pattern can bring any number of them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;

use crate::{IndexMap, Topic};

/// No topic can have this name.
const OTHERS: &str = "(other)";

#[derive(Clone, Debug, Default)]
pub struct ByTopic(Arc<Mutex<BTreeMap<String, Counter>>>);

/// One worker's way to them, which takes no lock for a topic that it has met.
pub struct TopicCounters {
    shared: ByTopic,
    known: IndexMap<Topic, Counter>,
    limit: usize,
}

impl ByTopic {
    pub fn for_worker(&self, limit: usize) -> TopicCounters {
        TopicCounters { shared: self.clone(), known: IndexMap::default(), limit }
    }

    pub fn totals(&self) -> Vec<(String, u64)> {
        self.0.lock().iter().map(|(topic, counter)| (topic.clone(), counter.get())).collect()
    }
}

impl TopicCounters {
    #[inline]
    pub fn add(&mut self, topic: &Topic, count: u64) {
        match self.known.get(topic) {
            Some(counter) => counter.inc_by(count),
            None => self.find(topic).inc_by(count),
        };
    }

    fn find(&mut self, topic: &Topic) -> Counter {
        let mut all = self.shared.0.lock();
        if all.len() >= self.limit && !all.contains_key(topic.as_str()) {
            return all.entry(OTHERS.to_owned()).or_default().clone();
        }
        let counter = all.entry(topic.to_string()).or_default();
        self.known.insert(topic.clone(), counter.clone());
        counter.clone()
    }
}

impl EncodeMetric for ByTopic {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        let all = self.0.lock();
        all.iter().try_for_each(|(topic, counter)| counter.encode(encoder.encode_family(&[("topic", topic.as_str())])?))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}

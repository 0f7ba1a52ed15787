//! The router's metrics. Their names and labels are a promise to users.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::{ByTopic, GuestCounters};
use crate::{Cause, Hook, Outcome, Routing, Topic};

/// Prometheus sets `job` itself.
pub const JOB_LABEL: &str = "job_name";

/// A label's value, escaped.
pub type Label = String;
type Labels<const N: usize> = [(&'static str, Label); N];

/// The client library writes label values as they are.
pub fn label(text: &str) -> Label {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace(char::is_control, "\u{fffd}")
}

pub struct TableMetrics {
    pub entries: Gauge,
    pub bytes: Gauge,
    pub hits: Counter,
    pub misses: Counter,
    pub load_seconds: Gauge<f64, AtomicU64>,
}

pub struct StateMetrics {
    pub entries: Gauge,
    pub bytes: Gauge,
}

/// One worker's hold on those of one output.
pub struct OutputMetrics {
    pub records: Counter,
    pub bytes: Counter,
    pub waiting_workers: Gauge,
    is_waiting: bool,
}

impl OutputMetrics {
    pub fn set_waiting(&mut self, is_waiting: bool) {
        let was_waiting = std::mem::replace(&mut self.is_waiting, is_waiting);
        self.waiting_workers.inc_by(i64::from(is_waiting) - i64::from(was_waiting));
    }
}

pub struct Metrics {
    registry: Registry,
    pub records_read: Counter,
    pub bytes_read: Counter,
    pub records_written: Counter,
    pub bytes_written: Counter,
    pub records_discarded: Counter,
    pub dead_letters: Counter,
    pub read_by_topic: ByTopic,
    pub written_by_topic: ByTopic,
    pub bytes_in_flight: Gauge,
    pub partitions_delayed: Gauge,
    pub partitions_restoring: Gauge,
    pub restore_seconds: Counter<f64, AtomicU64>,
    pub rebalances: Counter,
    pub guests: GuestCounters,
    pub batches_forwarded: Counter,
    pub batches_encoded: Counter,
    throttled_seconds: Family<Labels<1>, Counter<f64, AtomicU64>>,
    output_records: Family<Labels<1>, Counter>,
    output_bytes: Family<Labels<1>, Counter>,
    output_waiting: Family<Labels<1>, Gauge>,
    failures: Family<Labels<2>, Counter>,
    hook_seconds: Family<Labels<2>, Counter<f64, AtomicU64>>,
    outcomes: Family<Labels<3>, Counter>,
    oldest_unsettled: Gauge<f64, AtomicU64>,
    /// By worker.
    ages: Mutex<BTreeMap<usize, f64>>,
    delivery_seconds: Histogram,
    restarts: Family<Labels<1>, Counter>,
    lag: Family<Labels<2>, Gauge>,
    transactions: Family<Labels<1>, Counter>,
    reloads: Family<Labels<1>, Counter>,
    modules: Family<Labels<2>, Gauge>,
    table_entries: Family<Labels<1>, Gauge>,
    table_bytes: Family<Labels<1>, Gauge>,
    table_lookups: Family<Labels<2>, Counter>,
    table_load_seconds: Family<Labels<1>, Gauge<f64, AtomicU64>>,
    state_entries: Family<Labels<1>, Gauge>,
    state_bytes: Family<Labels<1>, Gauge>,
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new(guest_counter_limit: usize) -> Self {
        Self::of_job(None, guest_counter_limit)
    }

    /// With a name, it is one job of several in a process.
    pub fn of_job(name: Option<&str>, guest_counter_limit: usize) -> Self {
        let labels = name.map(|name| (JOB_LABEL.into(), label(name).into()));
        let mut registry = Registry::with_prefix_and_labels("router", labels.into_iter());
        let r = &mut registry;
        let guests = GuestCounters::new(guest_counter_limit, name.is_some());
        r.register_collector(Box::new(guests.clone()));
        let delivery_seconds = Histogram::new(exponential_buckets(0.001, 2.0, 16));
        r.register(
            "delivery_seconds",
            "From queueing a batch of copies to its acknowledgement",
            delivery_seconds.clone(),
        );
        Self {
            records_read: register(r, "records_read", "Source records that went through the modules"),
            bytes_read: register(r, "bytes_read", "Their keys, values and headers"),
            records_written: register(r, "records_written", "Copies that were acknowledged"),
            bytes_written: register(r, "bytes_written", "Their keys, values and headers"),
            records_discarded: register(r, "records_discarded", "Source records with no copy and no dead letter"),
            dead_letters: register(r, "dead_letters", "Dead letters that were acknowledged"),
            read_by_topic: register(r, "source_records", "Records that were read, by their topic"),
            written_by_topic: register(r, "destination_records", "Copies that were acknowledged, by their topic"),
            output_records: register(r, "output_records", "Copies that were acknowledged, by their output"),
            output_bytes: register(r, "output_bytes", "Their keys, values and headers"),
            output_waiting: register(r, "output_waiting_workers", "Workers whose writes to an output are waiting"),
            outcomes: register(r, "module_records", "Records that met a hook, by what it decided"),
            oldest_unsettled: register(
                r,
                "oldest_unsettled_seconds",
                "How long the oldest unsettled record has been held",
            ),
            ages: Mutex::default(),
            bytes_in_flight: register(r, "bytes_in_flight", "Memory held for records that have not settled"),
            partitions_delayed: register(r, "partitions_delayed", "Partitions whose next record is not due yet"),
            rebalances: register(r, "rebalances", "Times that a worker gained or gave up partitions"),
            batches_forwarded: register(r, "batches_forwarded", "Batches that were sent in their source's own bytes"),
            batches_encoded: register(r, "batches_encoded", "Batches that were built from records and sent"),
            throttled_seconds: register(r, "throttled_seconds", "Time for which a broker's quota held requests back"),
            failures: register(r, "failures", "Copies that failed"),
            hook_seconds: register(r, "hook_seconds", "Time spent in hooks"),
            restarts: register(r, "instance_restarts", "Times that a module lost its memory to a fault"),
            lag: register(r, "lag", "Offsets between what has settled and the end of a partition"),
            transactions: register(r, "transactions", "Transactions that ended"),
            reloads: register(r, "reloads", "Attempts to replace the modules"),
            modules: register(r, "module_info", "The modules that are running"),
            table_entries: register(r, "table_entries", "Keys in a table"),
            table_bytes: register(r, "table_bytes", "What a table counts against its limit"),
            table_lookups: register(r, "table_lookups", "Keys that modules asked a table for"),
            table_load_seconds: register(r, "table_load_seconds", "How long a table took to load"),
            state_entries: register(r, "state_entries", "Keys in a module's state"),
            state_bytes: register(r, "state_bytes", "What a module's state counts against its limit"),
            partitions_restoring: register(r, "partitions_restoring", "Partitions that wait for their state"),
            restore_seconds: register(r, "state_restore_seconds", "Time spent restoring state"),
            guests,
            delivery_seconds,
            registry,
        }
    }

    pub fn count_failure(&self, module: &str, cause: Cause) {
        self.failures.get_or_create(&[("module", label(module)), ("cause", label(cause.name()))]).inc();
    }

    pub fn hook_seconds(&self, module: &str, hook: Hook) -> Counter<f64, AtomicU64> {
        self.hook_seconds.get_or_create(&[("module", label(module)), ("hook", label(hook.name()))]).clone()
    }

    /// By `Outcome`.
    pub fn outcomes(&self, module: &str, hook: Hook) -> Vec<Counter> {
        let labels =
            |it: &Outcome| [("module", label(module)), ("hook", label(hook.name())), ("outcome", label(it.name()))];
        let possible = Outcome::ALL.iter().filter(|_| Hook::DECIDING.contains(&hook));
        possible.map(|outcome| self.outcomes.get_or_create_owned(&labels(outcome))).collect()
    }

    pub fn output(&self, name: Option<&str>) -> OutputMetrics {
        let output = [("output", label(name.unwrap_or(Routing::DEFAULT_NAME)))];
        OutputMetrics {
            records: self.output_records.get_or_create_owned(&output),
            bytes: self.output_bytes.get_or_create_owned(&output),
            waiting_workers: self.output_waiting.get_or_create_owned(&output),
            is_waiting: false,
        }
    }

    pub fn set_oldest_unsettled(&self, worker: usize, age: Duration) {
        let mut ages = self.ages.lock();
        ages.insert(worker, age.as_secs_f64());
        self.oldest_unsettled.set(ages.values().copied().fold(0.0, f64::max));
    }

    pub fn count_restart(&self, module: &str) {
        self.restarts.get_or_create(&[("module", label(module))]).inc();
    }

    /// `side` is `input` or `output`.
    pub fn count_throttle(&self, side: &str, time: Duration) {
        self.throttled_seconds.get_or_create(&[("side", label(side))]).inc_by(time.as_secs_f64());
    }

    pub fn observe_delivery(&self, latency: Duration) {
        self.delivery_seconds.observe(latency.as_secs_f64());
    }

    /// `None` withdraws a partition that went to another router.
    pub fn set_lag(&self, topic: &Topic, partition: i32, lag: Option<i64>) {
        let labels = [("topic", topic.to_string()), ("partition", partition.to_string())];
        match lag {
            Some(lag) => _ = self.lag.get_or_create(&labels).set(lag),
            None => _ = self.lag.remove(&labels),
        }
    }

    pub fn transactions(&self, result: &str) -> Counter {
        self.transactions.get_or_create(&[("result", label(result))]).clone()
    }

    pub fn reloads(&self, result: &str) -> Counter {
        self.reloads.get_or_create(&[("result", label(result))]).clone()
    }

    pub fn set_modules<'a>(&self, names_and_digests: impl IntoIterator<Item = (&'a str, &'a str)>) {
        self.modules.clear();
        for (name, digest) in names_and_digests {
            self.modules.get_or_create(&[("module", label(name)), ("digest", label(digest))]).set(1);
        }
    }

    pub fn table(&self, name: &str) -> TableMetrics {
        let table = [("table", label(name))];
        let lookups = |result| self.table_lookups.get_or_create_owned(&[table[0].clone(), ("result", label(result))]);
        TableMetrics {
            entries: self.table_entries.get_or_create_owned(&table),
            bytes: self.table_bytes.get_or_create_owned(&table),
            hits: lookups("hit"),
            misses: lookups("miss"),
            load_seconds: self.table_load_seconds.get_or_create_owned(&table),
        }
    }

    pub fn state(&self, module: &str) -> StateMetrics {
        let module = [("module", label(module))];
        StateMetrics {
            entries: self.state_entries.get_or_create_owned(&module),
            bytes: self.state_bytes.get_or_create_owned(&module),
        }
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }

    pub fn log_totals(&self) {
        self.guests.log_totals();
        tracing::info!(
            read = self.records_read.get(),
            written = self.records_written.get(),
            discarded = self.records_discarded.get(),
            dead_lettered = self.dead_letters.get(),
            "finished"
        );
    }
}

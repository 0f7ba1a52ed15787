//! The counters that modules keep. A module picks their names, so each is cleaned and counted
//! against a limit.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use tracing::{info, warn};

use super::Text;
use super::metrics::{JOB_LABEL, Label, label};

const MAX_LABELS: usize = 16;
const MAX_TEXT_BYTES: usize = 256;

/// A counter's name with one set of labels.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    name: String,
    labels: BTreeMap<String, String>,
}

impl Series {
    pub fn new(module: &str, name: &str, labels: &[(String, String)]) -> Self {
        let given = labels.iter().take(MAX_LABELS).map(|(name, value)| {
            let name = identifier(name);
            // Prometheus keeps `__` for itself, and the router sets `module`.
            let reserved =
                name == "module" || name.starts_with("__") || !name.starts_with(|c: char| !c.is_ascii_digit());
            (if reserved { format!("guest_{name}") } else { name }, shortened(value).to_owned())
        });
        Self {
            name: identifier(name.strip_suffix("_total").unwrap_or(name)),
            labels: given.chain([("module".to_owned(), module.to_owned())]).collect(),
        }
    }
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

fn identifier(text: &str) -> String {
    shortened(text).chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

#[derive(Debug, Default)]
struct Totals {
    by_series: BTreeMap<Series, u64>,
    warned: bool,
}

#[derive(Clone, Debug)]
pub struct GuestCounters {
    totals: Arc<Mutex<Totals>>,
    limit: usize,
    has_job_label: bool,
}

impl GuestCounters {
    pub fn new(limit: usize, has_job_label: bool) -> Self {
        Self { totals: Arc::default(), limit, has_job_label }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn add(&self, counts: impl IntoIterator<Item = (Series, u64)>) {
        let mut totals = self.totals.lock();
        for (mut series, amount) in counts {
            if self.has_job_label
                && let Some(value) = series.labels.remove(JOB_LABEL)
            {
                series.labels.insert(format!("guest_{JOB_LABEL}"), value);
            }
            if totals.by_series.len() < self.limit || totals.by_series.contains_key(&series) {
                let total = totals.by_series.entry(series).or_default();
                *total = total.saturating_add(amount);
            } else if !std::mem::replace(&mut totals.warned, true) {
                warn!(
                    "`limits.counters` ({}) is reached: `{}` and further new counters are ignored",
                    self.limit, series.name
                );
            }
        }
    }

    /// The sum over all labels.
    pub fn total(&self, name: &str) -> u64 {
        let name = Series::new("", name, &[]).name;
        self.totals
            .lock()
            .by_series
            .iter()
            .filter(|(series, _)| series.name == name)
            .fold(0, |sum, (_, total)| sum.saturating_add(*total))
    }

    pub fn log_totals(&self) {
        for (series, total) in &self.totals.lock().by_series {
            let labels: Vec<_> = series.labels.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
            info!("counter {}{{{}}} {total}", series.name, Text(&labels.join(",")));
        }
    }
}

/// OpenMetrics reserves `x_total` and `x_created` for a counter `x`, so no other family may have those names.
fn clashes(name: &str, totals: &[(Series, u64)]) -> bool {
    let mut stems = ["_created", "_total"].into_iter().filter_map(|suffix| name.strip_suffix(suffix));
    stems.any(|stem| totals.binary_search_by(|(series, _)| series.name.as_str().cmp(stem)).is_ok())
}

impl Collector for GuestCounters {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let totals: Vec<_> = self.totals.lock().by_series.clone().into_iter().collect();
        for family in totals.chunk_by(|a, b| a.0.name == b.0.name) {
            // Its samples keep their name in a family of no type, which reserves nothing.
            let (name, kind) = match &family[0].0.name {
                name if clashes(name, &totals) => (format!("guest_{name}_total"), MetricType::Unknown),
                name => (format!("guest_{name}"), MetricType::Counter),
            };
            let mut family_encoder = encoder.encode_descriptor(&name, "Counted by a module.", None, kind)?;
            for (series, total) in family {
                let labels: Vec<(&str, Label)> =
                    series.labels.iter().map(|(name, value)| (name.as_str(), label(value))).collect();
                let mut sample = family_encoder.encode_family(&labels)?;
                match kind {
                    MetricType::Counter => sample.encode_counter::<NoLabelSet, _, u64>(total, None)?,
                    _ => sample.encode_gauge(&(*total as f64))?,
                }
            }
        }
        Ok(())
    }
}

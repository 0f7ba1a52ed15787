//! Metrics, and what keeps a log short and safe to read.

mod by_topic;
mod guest_counters;
mod metrics;
mod text;
mod throttle;
mod tracer;

pub use by_topic::{ByTopic, TopicCounters};
pub use guest_counters::{GuestCounters, Series};
pub use metrics::{JOB_LABEL, Metrics, OutputMetrics, StateMetrics, TableMetrics, label};
pub use text::Text;
pub use throttle::Throttle;
pub use tracer::Tracer;

/// For the work of another thread, whose log lines then name the same job.
pub fn in_this_span<T>(work: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
    let span = tracing::Span::current();
    move || span.in_scope(work)
}

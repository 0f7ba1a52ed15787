//! Metrics, and what keeps a log short and safe to read.

mod guest_counters;
mod metrics;
mod text;
mod throttle;

pub use guest_counters::{GuestCounters, Series};
pub use metrics::{Metrics, StateMetrics, TableMetrics};
pub use text::Text;
pub use throttle::Throttle;

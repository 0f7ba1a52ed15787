//! What the router tells the outside: logs, metrics and its state of health.

mod guest_counters;
mod health;
mod log;
mod metrics;
mod progress;
mod stderr;
mod throttle;

pub use guest_counters::{GuestCounters, Series};
pub use health::Health;
pub use log::{LogFormat, Text, init_logging, print, report, warn_of};
pub use metrics::Metrics;
pub use progress::ProgressBar;
pub use stderr::{flush, stop_waiting_for_stderr};
pub use throttle::Throttle;

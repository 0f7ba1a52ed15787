//! What the process tells the outside: its logs, its progress and its state of health.

mod health;
mod loading;
mod log;
mod progress;
mod stderr;

pub use health::Health;
pub use loading::Loading;
pub use log::{LogFormat, init_logging, print, report, warn_of};
pub use progress::ProgressBar;
pub use stderr::{DROPPED_LINES, flush, stop_waiting_for_stderr};

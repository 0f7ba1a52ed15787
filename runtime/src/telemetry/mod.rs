//! What the process tells the outside: its logs, its progress and its state of health.

mod health;
mod loading;
mod log;
mod progress;
mod stderr;
mod table;
mod traces;

pub use health::Health;
pub use loading::Loading;
pub use log::{LogFormat, init_logging, print, print_json, report, warn_of};
pub use progress::ProgressBar;
pub use stderr::{DROPPED_LINES, flush, stop_waiting_for_stderr};
pub use table::{Column, Table, counted};
pub use traces::Traces;

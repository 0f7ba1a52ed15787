//! Logs on stderr, as text or as JSON.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use router_core::{Problem, Text};
use tracing_subscriber::EnvFilter;

use super::stderr::{self, Stderr};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

pub fn init_logging(format: LogFormat, default_filter: &str) {
    if FORMAT.set(format).is_err() {
        return;
    }
    let filter = EnvFilter::try_from_default_env().ok().filter(|filter| !filter.to_string().is_empty());
    let filter = filter.unwrap_or_else(|| EnvFilter::new(default_filter));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Stderr).log_internal_errors(false);
    match format {
        LogFormat::Json => logs.json().flatten_event(true).with_current_span(true).with_span_list(false).init(),
        LogFormat::Text => {
            let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            logs.with_target(false).with_ansi(colour).init();
        }
    }
}

/// Shows the error that ends the run, whatever `RUST_LOG` says.
pub fn report(problem: &Problem) {
    let text = if FORMAT.get() == Some(&LogFormat::Json) {
        let line = serde_json::json!({
            "timestamp": jiff::Timestamp::now().to_string(),
            "level": "ERROR",
            "message": problem.message,
            "place": problem.place,
            "help": problem.help,
        });
        format!("{line}\n")
    } else {
        let place = problem.place.as_ref().map(|place| format!("{}: ", Text(place)));
        let help = problem.help.as_ref().map(|help| format!("  help: {}\n", Text(help)));
        format!("error: {}{}\n{}", place.unwrap_or_default(), Text(&problem.message), help.unwrap_or_default())
    };
    stderr::write_last_words(&text);
}

/// Shows what is probably wrong with a config. `router test` logs this target and no other.
pub fn warn_of(problem: &Problem) {
    tracing::warn!(target: "config", "{}", Text(&problem.one_line()));
}

/// Writes a command's report to stdout. `println!` would panic when the reader has gone.
pub fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

/// The same with `--json`, on one line.
pub fn print_json(report: &impl serde::Serialize) {
    print(&format!("{}\n", serde_json::json!(report)));
}

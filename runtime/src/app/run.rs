//! `router run`, with one job.

use std::convert::identity;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use router_config::{Invocation, Job, Output};
use router_core::Problem;

use super::control::Control;
use super::launch::{Prepared, Running, Setting};
use super::{Ending, admin, folder};
use crate::telemetry;

pub fn run(invocation: &Invocation) -> Result<Ending, Problem> {
    let control = Control::start()?;
    if let Some(path) = invocation.config.as_deref().filter(|path| path.is_dir()) {
        return folder::run(path, invocation, &control);
    }
    Ok(finish(start(invocation.resolve()?, Some(invocation), &control)?))
}

/// With an `invocation`, a reload reads its config again.
pub fn start(job: Job, invocation: Option<&Invocation>, control: &Control) -> Result<Running, Problem> {
    let listener = job.admin.listen.as_deref().map(admin::bind).transpose()?;
    let prepared = Prepared::new(job, Setting::alone(invocation))?;
    if let Some(listener) = listener {
        admin::serve_job(listener, &control.runtime, &prepared.handle)?;
    }
    prepared.load_tables()?;
    control.attach(Arc::new(prepared.handle.clone()));
    prepared.run(identity)
}

/// Reports how the run ended, with its counts last.
pub fn finish(running: Running) -> Ending {
    let shared = Arc::clone(&running.shared);
    // On one terminal, a progress bar would be mixed into the records.
    let problems = running.wait(!(matches!(shared.job.output, Output::Stdout(_)) && io::stdout().is_terminal()));
    for problem in &problems {
        telemetry::report(problem);
    }
    shared.metrics.log_totals();
    if problems.is_empty() { Ending::Success } else { Ending::Failure }
}

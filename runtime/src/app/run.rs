//! `router run`: checks all that can be checked, starts the workers, and waits for them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use router_config::{Format, Input, Invocation, Job, Output};
use router_core::{Delivery, Metrics, Problem, Selection, Tables, Text};
use router_kafka::InputTopics;
use router_sandbox::StartError;
use tracing::info;

use super::clusters::Clusters;
use super::control::Control;
use super::loader::{Loader, warn_of_config};
use super::reload::Reloader;
use super::tables::Feed;
use super::{Ending, admin};
use crate::driver::{Shared, drive};
use crate::telemetry;
use crate::telemetry::ProgressBar;

pub fn run(invocation: &Invocation) -> Result<Ending, Problem> {
    let control = Control::start()?;
    Ok(Running::start(invocation.resolve()?, Some(invocation), &control)?.wait())
}

pub struct Running {
    shared: Arc<Shared>,
    input_topics: Option<Arc<InputTopics>>,
    results: Receiver<Result<(), Problem>>,
}

impl Running {
    /// With an `invocation`, a reload reads its config again.
    pub fn start(mut job: Job, invocation: Option<&Invocation>, control: &Control) -> Result<Self, Problem> {
        let as_written = job.clone();
        let metrics = Arc::new(
            Metrics::new(job.limits.counters as usize).with_dropped_log_lines(crate::telemetry::DROPPED_LINES.clone()),
        );
        if matches!(job.output, Output::Stdout(_)) && router_stdio::was_stdout_closed() {
            let problem = Problem::failed("stdout is closed, so no record could be printed");
            return Err(
                problem.help("give it a file or a pipe; to drop the records on purpose, redirect it to /dev/null")
            );
        }
        let mut clusters = Clusters::open(&job)?;
        let loader = Arc::new(Loader::new(&job, clusters.services(&job, &metrics))?);

        // The modules come first, so that their errors need no broker.
        let modules = loader.compile(loader.read(&job.modules)?, &[])?;
        let chains = match loader.start(&modules) {
            Err(StartError::Outage(_)) => None,
            started => Some(started?),
        };
        let listener = job.admin.as_deref().map(admin::bind).transpose()?;
        clusters.connect(&mut job)?;
        let chains = chains.map_or_else(|| loader.start_patiently(&modules), Ok)?;
        warn_of_config(&job.modules, &chains);
        clusters.require_destinations(&job, chains.iter().flat_map(|chain| chain.declared_topics()))?;

        let shared = Shared::new(Arc::new(job), &modules, chains, &metrics);
        clusters.require_state_topics(&shared)?;
        announce(&shared);
        let data_path = Some(clusters.data_path.clone()).filter(|_| shared.job.connections() != [None, None]);
        if let Some(path) = &data_path {
            info!("the data path is `{}`, because {}", path.name(), Text(&path.cause));
        }
        let reload =
            Reloader::spawn(as_written, invocation.cloned(), &shared, &loader, &clusters).map_err(no_thread)?;
        listener.map(|listener| admin::serve(listener, &control.runtime, &shared, &reload, data_path)).transpose()?;
        if !shared.job.tables.is_empty() {
            // The data path was chosen for the job's two ends.
            let uses_batches = clusters.data_path.uses_batches && shared.job.kafka_input().is_some();
            feed_tables(&shared, &loader.services.tables, uses_batches)?;
        }
        control.attach(&shared, &reload);

        let (finished, results) = mpsc::channel();
        for index in 0..shared.job.workers {
            let (shared, clusters, finished) = (Arc::clone(&shared), clusters.clone(), finished.clone());
            let thread = loader.sandbox.thread(&format!("worker-{index}"));
            thread.spawn(move || finished.send(work(index, &shared, &clusters))).map_err(no_thread)?;
        }
        Ok(Self { shared, input_topics: clusters.input_topics, results })
    }

    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    /// Reports how the run ended, with its counts last.
    pub fn wait(self) -> Ending {
        let is_bounded = self.shared.job.kafka_input().is_some_and(|input| input.end.is_some());
        // On one terminal, the bar would be mixed into the records.
        let shares_terminal =
            matches!(self.shared.job.output, Output::Stdout(_)) && io::IsTerminal::is_terminal(&io::stdout());
        let bar =
            self.input_topics.filter(|_| is_bounded && !shares_terminal).map(|topics| (topics, ProgressBar::show()));
        let mut problems = Vec::new();
        loop {
            match self.results.recv_timeout(Duration::from_millis(200)) {
                Ok(Ok(())) => {}
                Ok(Err(problem)) => {
                    self.shared.should_stop.store(true, Ordering::Relaxed);
                    problems.push(problem);
                }
                Err(RecvTimeoutError::Timeout) => {
                    if let Some((topics, bar)) = &bar {
                        bar.set(topics.progress());
                    }
                }
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        drop(bar);
        self.shared.should_stop.store(true, Ordering::Relaxed);
        problems.extend(self.shared.problem.lock().take());
        problems.dedup();
        for problem in &problems {
            telemetry::report(problem);
        }
        self.shared.metrics.log_totals();
        if problems.is_empty() { Ending::Success } else { Ending::Failure }
    }
}

fn no_thread(error: io::Error) -> Problem {
    Problem::failed(format!("cannot start a thread: {error}")).help("use fewer workers, or raise the process's limits")
}

fn work(index: usize, shared: &Arc<Shared>, clusters: &Clusters) -> Result<(), Problem> {
    let ports = clusters.ports(shared, index).map_err(|error| Problem::from_error(&error))?;
    drive(index, shared, clusters.settings(shared), ports)
}

/// Returns when they are loaded. Their thread then follows them, and stops the run if it cannot.
fn feed_tables(shared: &Arc<Shared>, tables: &Arc<Tables>, uses_batches: bool) -> Result<(), Problem> {
    let (shared, tables, (loaded, result)) = (Arc::clone(shared), Arc::clone(tables), mpsc::channel());
    let feed = move || match Feed::load(&shared.job, &tables, uses_batches, &shared.health) {
        Ok(mut feed) => {
            let _ = loaded.send(Ok(()));
            let problem = feed.follow(&shared).err();
            *shared.problem.lock() = problem;
            shared.should_stop.store(true, Ordering::Relaxed);
        }
        Err(problem) => _ = loaded.send(Err(problem)),
    };
    thread::Builder::new().name("tables".to_owned()).spawn(feed).map_err(no_thread)?;
    result.recv().expect("a panic ends the process")
}

fn announce(Shared { job, rollout, .. }: &Shared) {
    let stream = |name, format| format!("{name} ({})", if format == Format::Lines { "lines" } else { "records" });
    let (from, group) = match &job.input {
        Input::Stdin(format) => (stream("stdin", *format), String::new()),
        Input::Kafka(input) => (
            match &input.selection {
                Selection::Pattern(pattern) => format!("the topics that match `{pattern}`"),
                named => format!("`{}`", named.names().join("`, `")),
            },
            match &input.group {
                Some(group) if input.joins_group() => format!(", in the group `{group}`"),
                Some(group) => format!(", storing offsets under the group `{group}`"),
                None => ", without a group, so no offset is stored".to_owned(),
            },
        ),
    };
    let to = match (&job.output, &job.routing.topic) {
        (Output::Stdout(format), _) => stream("stdout", *format),
        (_, Some(topic)) => format!("`{topic}`"),
        (_, None) => "the topics that the modules name".to_owned(),
    };
    let once = if job.delivery == Delivery::ExactlyOnce { " exactly once" } else { "" };
    info!("{}", Text(&format!("routing {from} to {to}{once} with {}{group}", rollout.status().current.describe())));
}

//! One job's life: all that can be checked is checked, its workers start, and they are waited for.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use router_config::{Format, Input, Invocation, Job, Output, Time};
use router_core::{Delivery, Metrics, Problem, Selection, Settings, Tables, Text, in_this_span};
use router_kafka::{ChosenPath, InputTopics};
use router_sandbox::{Sandboxes, StartError};
use tracing::info;

use super::clusters::Clusters;
use super::control::Listener;
use super::folder::Roster;
use super::loader::{Loader, warn_of_config};
use super::reload::{ReloadHandle, Reloader};
use super::tables::Feed;
use crate::driver::{JobPorts, Ports, Shared, Switches, drive};
use crate::telemetry::{ProgressBar, Traces};

/// What a job is given by the process that runs it.
#[derive(Clone)]
pub struct Setting {
    /// With one, a reload reads its config again.
    pub invocation: Option<Invocation>,
    /// Both are `Some` for a job of a folder.
    pub name: Option<String>,
    pub roster: Option<Arc<Roster>>,
    pub sandboxes: Arc<Sandboxes>,
    pub switches: Arc<Switches>,
}

impl Setting {
    /// For the only job of its process.
    pub fn alone(invocation: Option<&Invocation>) -> Self {
        Self {
            invocation: invocation.cloned(),
            name: None,
            roster: None,
            sandboxes: Arc::new(Sandboxes::open()),
            switches: Arc::default(),
        }
    }
}

/// What signals and the admin routes see of a job.
#[derive(Clone)]
pub struct JobHandle {
    pub shared: Arc<Shared>,
    pub reload: ReloadHandle,
    pub data_path: Option<ChosenPath>,
    pub started: Time,
}

impl Listener for JobHandle {
    fn stop(&self) {
        self.shared.switches.stop();
    }

    fn reload(&self) {
        drop(self.reload.request());
    }

    fn log_totals(&self) {
        self.shared.metrics.log_totals();
    }
}

/// A job that has passed its checks, and has read no record yet.
pub struct Prepared {
    pub handle: JobHandle,
    pub clusters: Clusters,
    loader: Arc<Loader>,
    traces: Option<Arc<Traces>>,
}

impl Prepared {
    pub fn new(mut job: Job, setting: Setting) -> Result<Self, Problem> {
        let as_written = job.clone();
        if let Input::Kafka(input) = &mut job.input {
            input.is_one_of_many = setting.name.is_some();
        }
        let metrics = Arc::new(Metrics::of_job(setting.name.as_deref(), job.limits.counters as usize));
        if matches!(job.output, Output::Stdout(_)) && router_stdio::was_stdout_closed() {
            let problem = Problem::failed("stdout is closed, so no record could be printed");
            return Err(
                problem.help("give it a file or a pipe; to drop the records on purpose, redirect it to /dev/null")
            );
        }
        let mut clusters = Clusters::open(&job)?;
        let loader = Arc::new(Loader::new(&job, clusters.services(&job, &metrics), &setting.sandboxes)?);

        // The modules come first, so that their errors need no broker.
        let modules = loader.load(&job.modules)?;
        let chains = match loader.start(&modules) {
            Err(StartError::Outage(_)) => None,
            started => Some(started?),
        };
        clusters.connect(&mut job)?;
        let chains = chains.map_or_else(|| loader.start_patiently(&modules), Ok)?;
        warn_of_config(&job.modules, &chains);
        clusters.require_destinations(&job, chains.iter().flat_map(|chain| chain.declared_topics()))?;

        let shared = Shared::new(Arc::new(job), &modules, chains, &metrics, Arc::clone(&setting.switches));
        clusters.require_state_topics(&shared)?;
        announce(&shared);
        let data_path = Some(clusters.data_path.clone()).filter(|_| shared.job.connections() != [None, None]);
        if let Some(path) = &data_path {
            info!("the data path is `{}`, because {}", path.name(), Text(&path.cause));
        }
        let traces = shared.job.otlp.as_ref().map(|otlp| Traces::start(&shared.job, otlp).map(Arc::new)).transpose()?;
        let reload = Reloader::spawn(as_written, setting, &shared, &loader, &clusters).map_err(no_thread)?;
        Ok(Self { handle: JobHandle { shared, reload, data_path, started: Time::now() }, clusters, loader, traces })
    }

    pub fn load_tables(&self) -> Result<(), Problem> {
        let shared = &self.handle.shared;
        if shared.job.tables.is_empty() {
            return Ok(());
        }
        // The data path was chosen for the job's two ends.
        let uses_batches = self.clusters.data_path.uses_batches && shared.job.kafka_input().is_some();
        feed_tables(shared, &self.loader.services.tables, uses_batches)
    }

    /// `adapt` gives each worker its ports, from the usual ones.
    pub fn run<P: Ports>(self, adapt: impl Fn(JobPorts) -> P + Clone + Send + 'static) -> Result<Running, Problem> {
        let (Self { handle, clusters, loader, traces }, (finished, results)) = (self, mpsc::channel());
        let shared = handle.shared;
        for index in 0..shared.job.workers {
            let (shared, clusters, finished) = (Arc::clone(&shared), clusters.clone(), finished.clone());
            let settings = Settings { tracer: traces.clone().map(|it| it as _), ..clusters.settings(&shared) };
            let adapt = adapt.clone();
            let work = move || {
                let ports = clusters.ports(&shared, index).map_err(|error| Problem::from_error(&error))?;
                shared.switches.wake_on_change(ports.poller.waker());
                drive(index, &shared, settings, adapt(ports))
            };
            let thread = loader.sandbox.thread(&format!("worker-{index}"));
            thread.spawn(in_this_span(move || finished.send(work()))).map_err(no_thread)?;
        }
        Ok(Running { shared, input_topics: clusters.input_topics, traces, results })
    }
}

pub struct Running {
    pub shared: Arc<Shared>,
    input_topics: Option<Arc<InputTopics>>,
    traces: Option<Arc<Traces>>,
    results: Receiver<Result<(), Problem>>,
}

impl Running {
    /// Returns why it has failed, if it has. A run with an end can show its progress meanwhile.
    pub fn wait(self, shows_progress: bool) -> Vec<Problem> {
        let is_bounded = self.shared.job.kafka_input().is_some_and(|input| input.end.is_some());
        let bar = self.input_topics.filter(|_| is_bounded && shows_progress).map(|it| (it, ProgressBar::show()));
        let interval = if bar.is_some() { Duration::from_millis(200) } else { Duration::MAX };
        let mut problems = Vec::new();
        loop {
            match self.results.recv_timeout(interval) {
                Ok(Ok(())) => {}
                Ok(Err(problem)) => {
                    self.shared.switches.stop();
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
        self.shared.switches.stop();
        problems.extend(self.shared.problem.lock().take());
        problems.dedup();
        if let Some(traces) = &self.traces {
            traces.close();
        }
        problems
    }
}

pub fn no_thread(error: io::Error) -> Problem {
    Problem::failed(format!("cannot start a thread: {error}")).help("use fewer workers, or raise the process's limits")
}

/// Returns when they are loaded. Their thread then follows them, and stops the run if it cannot.
fn feed_tables(shared: &Arc<Shared>, tables: &Arc<Tables>, uses_batches: bool) -> Result<(), Problem> {
    let (shared, tables, (loaded, result)) = (Arc::clone(shared), Arc::clone(tables), mpsc::channel());
    let feed = move || match Feed::load(&shared.job, &tables, uses_batches, &shared.health, &shared.switches) {
        Ok(mut feed) => {
            let _ = loaded.send(Ok(()));
            let problem = feed.follow(&shared).err();
            *shared.problem.lock() = problem;
            shared.switches.stop();
        }
        Err(problem) => _ = loaded.send(Err(problem)),
    };
    thread::Builder::new().name("tables".to_owned()).spawn(in_this_span(feed)).map_err(no_thread)?;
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

//! The thread that runs one job of a folder, and starts it again when it has failed or its config asks for that.

use std::convert::identity;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use router_config::{Invocation, Job, ModuleSource};
use router_core::{Problem, Text};
use router_sandbox::Sandboxes;
use tracing::error;

use super::roster::span_of;
use super::{Roster, require_kafka};
use crate::app::launch::{Prepared, Setting, no_thread};
use crate::app::reload::{CONFIG_PATIENCE, masked};
use crate::app::watch::{self, Watch};
use crate::driver::Switches;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// A job that has run for this long begins again with the first.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Keeper {
    pub file: PathBuf,
    task: Arc<Task>,
    /// It gives whether the job ended in a failure.
    thread: JoinHandle<bool>,
}

struct Task {
    name: String,
    invocation: Invocation,
    roster: Arc<Roster>,
    sandboxes: Arc<Sandboxes>,
    is_retired: AtomicBool,
    /// It may have records in flight.
    has_workers: AtomicBool,
}

impl Keeper {
    pub fn spawn(
        name: &str,
        invocation: Invocation,
        roster: &Arc<Roster>,
        sandboxes: &Arc<Sandboxes>,
    ) -> Result<Self, Problem> {
        let file = invocation.config.clone().unwrap_or_default();
        let (roster, sandboxes, (is_retired, has_workers)) =
            (Arc::clone(roster), Arc::clone(sandboxes), Default::default());
        let task = Arc::new(Task { name: name.to_owned(), invocation, roster, sandboxes, is_retired, has_workers });
        let own = Arc::clone(&task);
        let keep = move || span_of(&own.name).in_scope(|| own.keep());
        let thread = thread::Builder::new().name("job".to_owned()).spawn(keep).map_err(no_thread)?;
        task.roster.update(name, |_| ());
        Ok(Self { file, task, thread })
    }

    /// Drains the job, for good.
    pub fn retire(&self) {
        self.task.is_retired.store(true, Ordering::SeqCst);
        self.task.roster.update(&self.task.name, |entry| entry.switches.stop());
    }

    pub fn is_retired(&self) -> bool {
        self.task.is_retired.load(Ordering::SeqCst)
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// After `retire`: waits for what is in flight, and says whether the job ended in a failure. One that is still
    /// starting has nothing to wait for.
    pub fn finish(self) -> bool {
        let must_wait = self.has_ended() || self.task.has_workers.load(Ordering::SeqCst);
        must_wait && self.thread.join().expect("a panic ends the process")
    }
}

impl Task {
    fn is_wanted(&self) -> bool {
        !self.is_retired.load(Ordering::SeqCst) && !self.roster.is_stopping()
    }

    fn keep(&self) -> bool {
        let mut pause = FIRST_PAUSE;
        loop {
            let switches = self.renew_switches();
            // Half a config can be a valid one.
            self.invocation.config.iter().for_each(|file| watch::await_rest(file, CONFIG_PATIENCE));
            let (began, reloads, mut files) = (Instant::now(), self.roster.reloads(), Watch::default());
            if !self.is_wanted() {
                return false;
            }
            let failure = self.attempt(&switches, &mut files).err();
            switches.stop();
            self.roster.update(&self.name, |entry| {
                entry.failures += u64::from(failure.is_some());
                (entry.handle, entry.failure) = (None, failure.as_ref().map(|(_, masked)| masked.clone()));
            });
            let goes_on = self.is_wanted() && (self.invocation.end.is_none() || switches.wants_restart());
            pause = if began.elapsed() >= LONGEST_PAUSE { FIRST_PAUSE } else { pause };
            if let Some((whole, _)) = &failure {
                let next = if goes_on { format!(", and is tried again in {pause:?}") } else { String::new() };
                error!("it has failed{next}: {}", Text(whole));
            }
            if !goes_on {
                return failure.is_some();
            }
            self.has_workers.store(false, Ordering::SeqCst);
            if failure.is_some() {
                self.rest(pause, &mut files, reloads);
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
    }

    /// A job that was paused stays so.
    fn renew_switches(&self) -> Arc<Switches> {
        self.roster.update(&self.name, |entry| {
            let new = Arc::new(Switches::default());
            new.set_paused(entry.switches.is_paused());
            entry.switches = Arc::clone(&new);
            new
        })
    }

    /// A change to one of its files, or a SIGHUP, ends the pause.
    fn rest(&self, pause: Duration, files: &mut Watch, reloads: u64) {
        let until = Instant::now() + pause;
        while self.is_wanted()
            && Instant::now() < until
            && self.roster.reloads() == reloads
            && !files.has_changed(Instant::now())
        {
            thread::sleep(watch::FOLDER_INTERVAL / 2);
        }
    }

    /// An error comes in two forms: for the log, and without the secrets of the modules' configs.
    fn attempt(&self, switches: &Arc<Switches>, files: &mut Watch) -> Result<(), (String, String)> {
        let configs = || self.invocation.files().map(|path| (path.to_owned(), CONFIG_PATIENCE));
        files.follow(configs());
        let job = self.invocation.resolve().map_err(|problem| (problem.one_line(), problem.one_line()))?;
        let specs = job.modules.clone();
        let modules =
            specs.iter().filter_map(|it| if let ModuleSource::File(path) = &it.source { Some(path) } else { None });
        files.follow(configs().chain(modules.chain(&job.included_files).map(|path| (path.clone(), CONFIG_PATIENCE))));
        self.run(job, switches).map_err(|problem| (problem.one_line(), masked(&problem.one_line(), &specs)))
    }

    fn run(&self, job: Job, switches: &Arc<Switches>) -> Result<(), Problem> {
        self.roster.update(&self.name, |entry| (entry.token, entry.has_config) = (job.admin.token.clone(), true));
        require_kafka(&job)?;
        self.roster.claim_group(&self.name, &job)?;
        let setting = Setting {
            invocation: Some(self.invocation.clone()),
            name: Some(self.name.clone()),
            roster: Some(Arc::clone(&self.roster)),
            sandboxes: Arc::clone(&self.sandboxes),
            switches: Arc::clone(switches),
        };
        let prepared = Prepared::new(job, setting)?;
        let shared = Arc::clone(&prepared.handle.shared);
        self.roster.update(&self.name, |entry| (entry.handle, entry.failure) = (Some(prepared.handle.clone()), None));
        prepared.load_tables()?;
        // In this order, so that either the process waits for the workers, or they do not start.
        self.has_workers.store(true, Ordering::SeqCst);
        if switches.is_stopped() || !self.is_wanted() {
            return shared.problem.lock().take().map_or(Ok(()), Err);
        }
        let running = prepared.run(identity)?;
        router_sandbox::return_memory();
        let problems = running.wait(false);
        shared.metrics.log_totals();
        problems.into_iter().next().map_or(Ok(()), Err)
    }
}

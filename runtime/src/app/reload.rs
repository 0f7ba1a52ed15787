//! Replaces the modules of a running router. A version that cannot start is refused here, before
//! any worker sees it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;
use router_config::{Invocation, Job, ModuleSource, ModuleSpec, Time};
use router_core::{Chain, OnError, Problem, ReloadOutcome, Text, Version};
use router_sandbox::Module;
use tokio::sync::oneshot;
use tracing::{error, info, warn};

use super::clusters::Clusters;
use super::loader::{Loader, warn_of_config};
use super::watch::{self, Watch};
use crate::driver::Shared;

/// Half a module is refused, but half a config can be a valid one, so it must rest for longer.
const CONFIG_PATIENCE: Duration = Duration::from_millis(250);

pub type Reply = (ReloadOutcome, String);

#[derive(Clone)]
pub struct ReloadHandle {
    requests: SyncSender<oneshot::Sender<Reply>>,
    restart_needed: Arc<Mutex<Vec<&'static str>>>,
}

impl ReloadHandle {
    /// The answer never comes if too many requests are waiting, or the router is stopping.
    pub fn request(&self) -> oneshot::Receiver<Reply> {
        let (reply, answer) = oneshot::channel();
        let _ = self.requests.try_send(reply);
        answer
    }

    /// The sections of the config whose changes are not applied.
    pub fn restart_needed(&self) -> Vec<&'static str> {
        self.restart_needed.lock().clone()
    }
}

pub struct Reloader {
    /// As it was resolved at start, to compare with.
    job: Job,
    invocation: Option<Invocation>,
    /// From the last config that could be read.
    specs: Vec<ModuleSpec>,
    included_files: Vec<PathBuf>,
    watch: Watch,
    restart_needed: Arc<Mutex<Vec<&'static str>>>,
    shared: Arc<Shared>,
    loader: Arc<Loader>,
    clusters: Clusters,
}

impl Reloader {
    pub fn spawn(
        job: Job,
        invocation: Option<Invocation>,
        shared: &Arc<Shared>,
        loader: &Arc<Loader>,
        clusters: &Clusters,
    ) -> io::Result<ReloadHandle> {
        let (requests, asked) = mpsc::sync_channel(16);
        let handle = ReloadHandle { requests, restart_needed: Arc::default() };
        let reloader = Self {
            // What came through a pipe cannot be read again.
            invocation: invocation.filter(|invocation| invocation.files().all(|path| path.is_file())),
            specs: job.modules.clone(),
            included_files: job.included_files.clone(),
            job,
            watch: Watch::default(),
            restart_needed: Arc::clone(&handle.restart_needed),
            shared: Arc::clone(shared),
            loader: Arc::clone(loader),
            clusters: clusters.clone(),
        };
        thread::Builder::new().name("reload".to_owned()).spawn(move || reloader.run(&asked))?;
        Ok(handle)
    }

    fn run(mut self, asked: &Receiver<oneshot::Sender<Reply>>) {
        self.follow_files();
        // A file may have changed while the router was starting.
        let is_file = |spec: &ModuleSpec| matches!(&spec.source, ModuleSource::File(path) if path.is_file());
        let mut is_changed = self.job.reload.watch && self.specs.iter().all(is_file);
        while !self.shared.should_stop.load(Ordering::Relaxed) {
            if is_changed {
                self.reload(false);
            }
            match asked.recv_timeout(watch::INTERVAL) {
                Ok(reply) => _ = reply.send(self.reload(true)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            is_changed = self.job.reload.watch && self.watch.has_changed(Instant::now());
        }
    }

    fn follow_files(&mut self) {
        let configs = self.invocation.iter().flat_map(Invocation::files).map(Path::to_owned);
        let configs = configs.chain(self.included_files.clone()).map(|path| (path, CONFIG_PATIENCE));
        let modules = self.specs.iter().filter_map(|spec| match &spec.source {
            ModuleSource::File(path) => Some((path.clone(), watch::INTERVAL)),
            ModuleSource::Embedded(_) => None,
        });
        self.watch.follow(configs.chain(modules));
    }

    fn reload(&mut self, is_asked: bool) -> Reply {
        let rollout = Arc::clone(&self.shared.rollout);
        let (outcome, detail) = self.attempt().unwrap_or_else(|problem| (ReloadOutcome::Refused, problem.one_line()));
        match outcome {
            ReloadOutcome::Applied => info!("reloaded: {}", Text(&detail)),
            ReloadOutcome::Refused => {
                error!("reload refused, and {} runs on: {}", rollout.status().current.describe(), Text(&detail))
            }
            ReloadOutcome::RolledBack => warn!("not reloaded: {detail}"),
            ReloadOutcome::Unchanged if is_asked => info!("not reloaded: {}", Text(&detail)),
            ReloadOutcome::Unchanged => {}
        }
        let detail = masked(&detail, &self.specs);
        if outcome == ReloadOutcome::Refused {
            rollout.record_refusal(&detail, Time::now().0);
        }
        (outcome, detail)
    }

    fn attempt(&mut self) -> Result<Reply, Problem> {
        self.read_config()?;
        let (job, rollout) = (&self.shared.job, &self.shared.rollout);
        let files = self.loader.read(&self.specs)?;
        let is_in_files = |version: &Version| {
            let modules = Module::of_version(version);
            modules.iter().map(|it| (&it.spec, &it.digest)).eq(files.iter().map(|it| (&it.spec, &it.digest)))
        };
        let status = rollout.status();
        if status.rolled_back.as_deref().is_some_and(is_in_files) {
            return Ok((
                ReloadOutcome::RolledBack,
                "this version was rolled back, and is not tried again until it changes".to_owned(),
            ));
        }
        if is_in_files(&status.current) {
            return Ok((
                ReloadOutcome::Unchanged,
                format!("the modules are still those of {}", status.current.describe()),
            ));
        }
        if job.dead_letter.is_none() && self.specs.iter().any(|spec| spec.on_error == Some(OnError::DeadLetter)) {
            return Err(Problem::invalid(
                "a module's `on_error` is `dead_letter`, but the router started without such a topic",
            )
            .help("restart it"));
        }

        let modules = self.loader.compile(files, &Module::of_version(&status.current))?;
        let chains = self.loader.start(&modules)?;
        if self.shared.state.is_none() && chains.iter().any(Chain::uses_state) {
            return Err(Problem::invalid("a module has state, but the router started without any").help("restart it"));
        }
        let declared: Vec<_> = chains.iter().flat_map(Chain::declared_topics).collect();
        self.clusters.admit_destinations(job, declared.iter().copied())?;
        warn_of_config(&self.specs, &chains);
        Ok((ReloadOutcome::Applied, rollout.install(Module::for_rollout(&modules), chains, Time::now().0).describe()))
    }

    fn read_config(&mut self) -> Result<(), Problem> {
        let Some(invocation) = &self.invocation else { return Ok(()) };
        let (new, problems) = invocation.examine()?;
        // Also where it is refused, since what mends it may be a file that is not there yet.
        self.included_files.clone_from(&new.included_files);
        self.follow_files();
        problems.into_iter().next().map_or(Ok(()), Err)?;
        let fixed = self.job.fixed_sections_changed_in(&new);
        if std::mem::replace(&mut *self.restart_needed.lock(), fixed.clone()) != fixed && !fixed.is_empty() {
            warn!("the config's changes to `{}` need a restart; only `modules` is reloaded", fixed.join("`, `"));
        }
        let running = self.shared.rollout.status().current.modules.len();
        if new.modules.len() < running && (new.modules.is_empty() || !fixed.is_empty()) {
            return Err(Problem::invalid("the config has lost modules in a way that looks like a file cut short")
                .help("if that is meant, restart the router"));
        }
        self.specs = new.modules;
        self.follow_files();
        Ok(())
    }
}

/// A module may repeat its config in an error, and the admin routes show no secret.
pub fn masked(text: &str, specs: &[ModuleSpec]) -> String {
    fn mask(text: String, value: &serde_json::Value) -> String {
        match value {
            serde_json::Value::String(secret) if secret.len() >= 6 => text.replace(secret, "***"),
            serde_json::Value::Array(items) => items.iter().fold(text, mask),
            serde_json::Value::Object(entries) => entries.values().fold(text, mask),
            _ => text,
        }
    }
    specs
        .iter()
        .filter_map(|spec| serde_json::from_str(&spec.config).ok())
        .fold(text.to_owned(), |text, config| mask(text, &config))
}

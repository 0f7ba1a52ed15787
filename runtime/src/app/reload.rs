//! Replaces the modules of a running router. A version that cannot start is refused here, before
//! any worker sees it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;
use router_config::{Invocation, Job, ModuleSource, ModuleSpec, Time};
use router_core::{Chain, OnError, Problem, ReloadOutcome, Text, Version, in_this_span};
use router_sandbox::Module;
use tokio::sync::oneshot;
use tracing::{error, info, warn};

use super::clusters::Clusters;
use super::folder::require_kafka;
use super::launch::Setting;
use super::lint;
use super::loader::{Loader, warn_of_config};
use super::watch::{self, Watch};
use crate::driver::Shared;

/// Half a module is refused, but half a config can be a valid one, so it must rest for longer.
pub const CONFIG_PATIENCE: Duration = Duration::from_millis(250);

pub type Reply = (ReloadOutcome, String);

#[derive(Clone)]
pub struct ReloadHandle {
    requests: SyncSender<oneshot::Sender<Reply>>,
    applied: Arc<Mutex<Applied>>,
}

/// How much of the config is in force.
#[derive(Default)]
struct Applied {
    restart_needed: Vec<&'static str>,
    /// That of the config which each recent version of the modules was last found in.
    digests: BTreeMap<u64, String>,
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
        self.applied.lock().restart_needed.clone()
    }

    pub fn config_digest(&self, version: u64) -> Option<String> {
        self.applied.lock().digests.get(&version).cloned()
    }
}

pub struct Reloader {
    /// As it was resolved at start, to compare with.
    job: Job,
    setting: Setting,
    /// From the last config that could be read.
    specs: Vec<ModuleSpec>,
    config_digest: Option<String>,
    included_files: Vec<PathBuf>,
    watch: Watch,
    applied: Arc<Mutex<Applied>>,
    shared: Arc<Shared>,
    loader: Arc<Loader>,
    clusters: Clusters,
}

impl Reloader {
    pub fn spawn(
        job: Job,
        mut setting: Setting,
        shared: &Arc<Shared>,
        loader: &Arc<Loader>,
        clusters: &Clusters,
    ) -> io::Result<ReloadHandle> {
        let (requests, asked) = mpsc::sync_channel(16);
        let handle = ReloadHandle { requests, applied: Arc::default() };
        // What came through a pipe cannot be read again.
        setting.invocation.take_if(|invocation| !invocation.files().all(Path::is_file));
        let reloader = Self {
            setting,
            config_digest: job.config_digest.clone(),
            specs: job.modules.clone(),
            included_files: job.included_files.clone(),
            job,
            watch: Watch::default(),
            applied: Arc::clone(&handle.applied),
            shared: Arc::clone(shared),
            loader: Arc::clone(loader),
            clusters: clusters.clone(),
        };
        reloader.note_digest(1);
        thread::Builder::new().name("reload".to_owned()).spawn(in_this_span(move || reloader.run(&asked)))?;
        Ok(handle)
    }

    fn run(mut self, asked: &Receiver<oneshot::Sender<Reply>>) {
        self.follow_files();
        // A file may have changed while the router was starting.
        let is_pipe = |spec: &ModuleSpec| matches!(&spec.source, ModuleSource::File(path) if !path.is_file());
        let mut is_changed = self.job.reload.watch && !self.specs.iter().any(is_pipe);
        while !self.shared.switches.is_stopped() {
            if is_changed {
                self.reload(false);
            }
            let may_idle = self.setting.name.is_some() && !self.watch.is_waiting();
            match asked.recv_timeout(if may_idle { watch::FOLDER_INTERVAL } else { watch::INTERVAL }) {
                Ok(reply) => _ = reply.send(self.reload(true)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            is_changed = self.job.reload.watch && self.watch.has_changed(Instant::now());
        }
    }

    fn follow_files(&mut self) {
        let configs = self.setting.invocation.iter().flat_map(Invocation::files).map(Path::to_owned);
        let configs = configs.chain(self.included_files.clone()).map(|path| (path, CONFIG_PATIENCE));
        let modules = self.specs.iter().filter_map(|spec| match &spec.source {
            ModuleSource::File(path) => Some((path.clone(), watch::INTERVAL)),
            ModuleSource::Oci(_) | ModuleSource::Embedded(_) => None,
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
        match outcome {
            ReloadOutcome::Refused => rollout.record_refusal(&detail, Time::now().0),
            ReloadOutcome::Unchanged => self.note_digest(self.shared.rollout.status().current.number),
            ReloadOutcome::Applied | ReloadOutcome::RolledBack => {}
        }
        (outcome, detail)
    }

    fn note_digest(&self, version: u64) {
        let (status, digests) = (self.shared.rollout.status(), &mut self.applied.lock().digests);
        digests.retain(|number, _| status.fallbacks.iter().any(|(fallback, _)| fallback.number == *number));
        digests.extend(self.config_digest.clone().map(|digest| (version, digest)));
    }

    /// A job of a folder starts again by itself, but not with a config that is sure to fail. Any other is refused.
    fn restart(&self, why: &str) -> Result<Reply, Problem> {
        let Setting { name: Some(name), roster: Some(roster), invocation: Some(invocation), .. } = &self.setting else {
            return Err(Problem::invalid(why).help("restart it"));
        };
        lint::examine(invocation, &self.setting.sandboxes)?.problems.into_iter().next().map_or(Ok(()), Err)?;
        let new = invocation.resolve()?;
        require_kafka(&new).and_then(|()| roster.check_group(name, &new))?;
        if new.routing.topic.is_none() && new.modules.is_empty() {
            return Err(Problem::invalid("the config has no output topic and no module, as if it were cut short")
                .help("give it `output.kafka.topic`"));
        }
        self.shared.switches.restart();
        Ok((ReloadOutcome::Applied, format!("the job starts again, because {why}")))
    }

    fn attempt(&mut self) -> Result<Reply, Problem> {
        let fixed = self.read_config()?;
        if self.setting.name.is_some() && !fixed.is_empty() {
            return self.restart(&format!("`{}` has changed", fixed.join("`, `")));
        }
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
            return self.restart("a module's `on_error` is `dead_letter`, but the router started without such a topic");
        }

        let modules = self.loader.compile(files)?;
        let chains = self.loader.start(&modules)?;
        if self.shared.state.is_none() && chains.iter().any(Chain::uses_state) {
            return self.restart("a module has state, but the router started without any");
        }
        let declared: Vec<_> = chains.iter().flat_map(Chain::declared_topics).collect();
        self.clusters.known_destinations(job).admit(declared.iter().copied())?;
        warn_of_config(&self.specs, &chains);
        let version = rollout.install(Module::for_rollout(&modules), chains, Time::now().0);
        self.note_digest(version.number);
        Ok((ReloadOutcome::Applied, version.describe()))
    }

    /// Returns the sections that have changed and cannot be reloaded.
    fn read_config(&mut self) -> Result<Vec<&'static str>, Problem> {
        let Some(invocation) = &self.setting.invocation else { return Ok(Vec::new()) };
        let (new, problems) = invocation.examine()?;
        // Also where it is refused, since what mends it may be a file that is not there yet.
        self.included_files.clone_from(&new.included_files);
        self.follow_files();
        problems.into_iter().next().map_or(Ok(()), Err)?;
        let fixed = self.job.fixed_sections_changed_in(&new);
        let is_news = std::mem::replace(&mut self.applied.lock().restart_needed, fixed.clone()) != fixed;
        if is_news && !fixed.is_empty() && self.setting.name.is_none() {
            warn!("the config's changes to `{}` need a restart; only `modules` is reloaded", fixed.join("`, `"));
        }
        let running = self.shared.rollout.status().current.modules.len();
        if new.modules.len() < running && (new.modules.is_empty() || !fixed.is_empty()) {
            let help = match self.setting.name {
                Some(_) => "if that is meant, remove the file until the job has stopped, and add it again",
                None => "if that is meant, restart the router",
            };
            return Err(
                Problem::invalid("the config has lost modules in a way that looks like a file cut short").help(help)
            );
        }
        (self.specs, self.config_digest) = (new.modules, new.config_digest.filter(|_| fixed.is_empty()));
        self.follow_files();
        Ok(fixed)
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

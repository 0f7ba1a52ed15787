//! `router run DIR`: keeps a job running for each config in a folder, as files come and go.
//!
//! Jobs share the engine, compiled modules, the clients that ask about topics, the log and the admin server.

mod clashes;
mod keeper;
mod roster;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use router_config::{Invocation, job_files};
use router_core::{Problem, Text, Throttle};
use router_sandbox::Sandboxes;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::{info, warn};

pub use self::clashes::{Neighbour, clashes, require_kafka};
use self::keeper::Keeper;
pub use self::roster::Roster;
use super::control::Control;
use super::{Ending, admin, watch};

struct Folder<'a> {
    path: &'a Path,
    invocation: &'a Invocation,
    roster: Arc<Roster>,
    sandboxes: Arc<Sandboxes>,
    keepers: BTreeMap<String, Keeper>,
    /// Since when each job's file has been gone.
    missing: BTreeMap<String, Instant>,
    warnings: Throttle,
}

pub fn run(path: &Path, invocation: &Invocation, control: &Control) -> Result<Ending, Problem> {
    refuse_flags_of_one_job(invocation)?;
    let files = job_files(path)?;
    if files.is_empty() {
        warn!("`{}` has no *.yaml file yet", Text(&path.to_string_lossy()));
    }
    // Each job holds dozens of descriptors, and the usual soft limit is 1,024. Without more, a job says what it lacks.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let roster = Arc::new(Roster::default());
    let listener = admin_address(invocation, &files).as_deref().map(admin::bind).transpose()?;
    let (sandboxes, warnings) = (Arc::new(Sandboxes::open()), Throttle::new(1, Duration::from_secs(60)));
    let (keepers, missing) = Default::default();
    let mut folder = Folder { path, invocation, roster, sandboxes, keepers, missing, warnings };
    control.attach(Arc::clone(&folder.roster) as _);
    folder.follow(&files, Duration::ZERO);
    if let Some(listener) = listener {
        admin::serve_folder(listener, &control.runtime, &folder.roster)?;
    }

    let watches = !invocation.settings.iter().any(|(flag, ..)| *flag == "--no-watch");
    while !folder.roster.is_stopping() && !folder.has_reached_end() {
        thread::sleep(watch::FOLDER_INTERVAL / 2);
        match folder.roster.take_reload() {
            true => folder.scan(Duration::ZERO),
            false if watches => folder.scan(watch::MISSING_PATIENCE),
            false => {}
        }
    }
    folder.keepers.values().for_each(Keeper::retire);
    let failures = folder.keepers.into_values().map(Keeper::finish).filter(|has_failed| *has_failed).count();
    Ok(if failures == 0 { Ending::Success } else { Ending::Failure })
}

impl Folder<'_> {
    fn has_reached_end(&self) -> bool {
        self.invocation.end.is_some() && self.keepers.values().all(Keeper::has_ended)
    }

    fn scan(&mut self, patience: Duration) {
        match job_files(self.path) {
            Ok(files) => self.follow(&files, patience),
            Err(problem) => self.warn(&format!("the jobs stay as they are: {}", problem.message)),
        }
    }

    fn warn(&mut self, text: &str) {
        if self.warnings.admit(Instant::now()).is_some() {
            warn!("{}", Text(text));
        }
    }

    /// A job is drained once its file has been gone for `patience`, since an editor removes a file to save it.
    fn follow(&mut self, files: &[(String, PathBuf)], patience: Duration) {
        for (name, keeper) in self.keepers.iter().filter(|(_, keeper)| !keeper.is_retired()) {
            if files.iter().any(|(_, path)| *path == keeper.file) {
                self.missing.remove(name);
            } else if self.missing.entry(name.clone()).or_insert_with(Instant::now).elapsed() >= patience {
                info!(job_name = %Text(name), "its file is gone, so it stops");
                keeper.retire();
            }
        }
        for (name, _) in self.keepers.extract_if(.., |_, keeper| keeper.is_retired() && keeper.has_ended()) {
            self.missing.remove(&name);
            self.roster.remove(&name);
        }
        let flags = self.invocation;
        let invocation_of = |file: &PathBuf| Invocation { config: Some(file.clone()), ..flags.clone() };
        // Before any of them starts, so that no race decides between two.
        for (name, file) in files.iter().filter(|(name, _)| !self.keepers.contains_key(name)) {
            invocation_of(file).examine().iter().for_each(|(job, _)| self.roster.want_group(name, job));
        }
        for (name, file) in files {
            match self.keepers.get(name) {
                Some(keeper) if keeper.file == *file || !keeper.file.exists() => {}
                Some(_) => {
                    self.warn(&format!("`{}` does not run: {}", file.display(), clashes::same_name(name).one_line()))
                }
                None => match Keeper::spawn(name, invocation_of(file), &self.roster, &self.sandboxes) {
                    Ok(keeper) => _ = self.keepers.insert(name.clone(), keeper),
                    Err(problem) => self.warn(&problem.one_line()),
                },
            }
        }
    }
}

fn refuse_flags_of_one_job(invocation: &Invocation) -> Result<(), Problem> {
    let is_set = |wanted| (wanted, invocation.settings.iter().any(|(flag, ..)| *flag == wanted));
    let flags = [
        ("--from", !invocation.from.is_empty()),
        ("--module", !invocation.modules.is_empty()),
        ("--input-format", invocation.input_format.is_some()),
        ("--output-format", invocation.output_format.is_some()),
        is_set("--to"),
        is_set("--group"),
    ];
    match flags.into_iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) => Err(Problem::invalid(format!("`{flag}` is for one job, and this is a folder of them"))
            .help("name one of its files, or leave the flag out")),
        None => Ok(()),
    }
}

/// That of `--admin`, or else the first that a config gives.
fn admin_address(invocation: &Invocation, files: &[(String, PathBuf)]) -> Option<String> {
    if let Some((.., address)) = invocation.settings.iter().find(|(flag, ..)| *flag == "--admin") {
        return Some(address.clone());
    }
    let address_in = |(_, file): &(String, PathBuf)| {
        Invocation { config: Some(file.clone()), ..invocation.clone() }.examine().ok()?.0.admin.listen
    };
    let addresses: Vec<_> = files.iter().filter_map(address_in).collect();
    if let Some(other) = addresses.iter().find(|address| **address != addresses[0]) {
        warn!("the jobs share one admin server, so `{}` is not listened on", Text(other));
    }
    addresses.into_iter().next()
}

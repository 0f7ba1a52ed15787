//! `router lint`: all that can be checked without a broker.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use router_config::{Invocation, Job, ModuleSpec, job_files};
use router_core::{Chain, Metrics, Problem, Text, Topic};
use router_sandbox::{Sandboxes, StartError};
use tracing::warn;

use super::Ending;
use super::clusters::Clusters;
use super::folder::{Neighbour, clashes, require_kafka};
use super::loader::Loader;
use super::tables::{read_files, tables_of};
use crate::telemetry;
use crate::telemetry::{counted, print};

pub struct Examined {
    job: Job,
    /// The topics that its modules say they write to.
    declared: BTreeSet<Topic>,
    pub problems: Vec<Problem>,
}

pub fn lint(paths: &[PathBuf], env_file: Option<&Path>) -> Ending {
    let sandboxes = Sandboxes::open();
    let examine = |config: &Path| {
        let (config, env_file) = (Some(config.to_owned()), env_file.map(Path::to_owned));
        examine(&Invocation { config, env_file, ..Invocation::default() }, &sandboxes)
    };
    let mut is_sound = true;
    for path in paths {
        is_sound &= match path.is_dir() {
            true => lint_folder(path, examine).unwrap_or_else(|problem| report(path, vec![problem])),
            false => report(path, examine(path).map_or_else(|problem| vec![problem], |it| it.problems)),
        };
    }
    if is_sound { Ending::Success } else { Ending::Invalid }
}

/// Its jobs would run side by side, so they are also checked against each other.
fn lint_folder(folder: &Path, examine: impl Fn(&Path) -> Result<Examined, Problem>) -> Result<bool, Problem> {
    let (files, mut jobs, mut is_sound) = (job_files(folder)?, Vec::new(), true);
    if files.is_empty() {
        return Err(Problem::invalid(format!("`{}` has no config", folder.display())).help("each job is a *.yaml file"));
    }
    for (name, path) in files {
        let problems = examine(&path).map(|Examined { job, declared, mut problems }| {
            if problems.is_empty() {
                problems.extend(require_kafka(&job).err());
            }
            jobs.push(Neighbour { name, job, declared });
            problems
        });
        is_sound &= report(&path, problems.unwrap_or_else(|problem| vec![problem]));
    }
    Ok(report(folder, clashes(&jobs)) && is_sound)
}

/// Returns true if there are none.
fn report(path: &Path, mut problems: Vec<Problem>) -> bool {
    problems
        .sort_by_key(|problem| problem.place.as_ref().and_then(|place| place.rsplit(':').next()?.parse::<u32>().ok()));
    for problem in &problems {
        telemetry::report(problem);
    }
    let verdict =
        if problems.is_empty() { "ok".to_owned() } else { counted(problems.len() as u64, "problem", "problems") };
    print(&format!("{}: {verdict}\n", Text(&path.to_string_lossy())));
    problems.is_empty()
}

pub fn examine(invocation: &Invocation, sandboxes: &Sandboxes) -> Result<Examined, Problem> {
    let mut declared = BTreeSet::new();
    let (job, mut problems) = invocation.examine()?;
    problems.extend(Clusters::refusals(&job));
    for problem in &router_config::warnings(&job.modules) {
        telemetry::warn_of(problem);
    }
    problems.extend(read_files(&job, &tables_of(&job, &Metrics::new(0))).err());
    match Loader::offline(&job, sandboxes) {
        Ok(loader) => problems.extend(job.modules.iter().flat_map(|spec| {
            let found = examine_module(&loader, &job, spec, &mut declared).unwrap_or_else(|problem| vec![problem]);
            found
                .into_iter()
                .map(|problem| Problem { place: problem.place.or(spec.provenance.place.clone()), ..problem })
        })),
        // A limit that is out of range explains it.
        Err(_) if !problems.is_empty() => {}
        Err(problem) => return Err(problem),
    }
    Ok(Examined { job, declared, problems })
}

fn examine_module(
    loader: &Loader,
    job: &Job,
    spec: &ModuleSpec,
    declared: &mut BTreeSet<Topic>,
) -> Result<Vec<Problem>, Problem> {
    let modules = loader.load(std::slice::from_ref(spec))?;
    if !spec.provenance.is_whole {
        return Ok(Vec::new());
    }
    match loader.start(&modules) {
        Ok(chains) => Ok(chains
            .iter()
            .flat_map(|chain| chain.declared_topics())
            .inspect(|&topic| _ = declared.insert(topic.clone()))
            .filter_map(|topic| job.routing.check(topic).err())
            .chain(chains.iter().flat_map(Chain::mistakes))
            .collect()),
        Err(StartError::Refused(problem)) => Err(problem),
        Err(StartError::Outage(problem)) => {
            warn!("{}", Text(&problem.message));
            Ok(Vec::new())
        }
    }
}

//! `router lint`: all that can be checked without a broker.

use std::path::{Path, PathBuf};

use router_config::{Invocation, Job, ModuleSpec};
use router_core::{Chain, Metrics, Problem, Text};
use router_sandbox::StartError;
use tracing::warn;

use super::Ending;
use super::clusters::Clusters;
use super::loader::Loader;
use super::tables::{read_files, tables_of};
use crate::telemetry;
use crate::telemetry::print;

pub fn lint(configs: &[PathBuf], env_file: Option<&Path>) -> Ending {
    let mut ending = Ending::Success;
    for config in configs {
        let invocation = Invocation {
            config: Some(config.clone()),
            env_file: env_file.map(Path::to_owned),
            ..Invocation::default()
        };
        let mut problems = examine(&invocation).unwrap_or_else(|problem| vec![problem]);
        problems.sort_by_key(|problem| {
            problem.place.as_ref().and_then(|place| place.rsplit(':').next()?.parse::<u32>().ok())
        });
        for problem in &problems {
            telemetry::report(problem);
        }
        let verdict = match problems.len() {
            0 => "ok".to_owned(),
            1 => "1 problem".to_owned(),
            count => format!("{count} problems"),
        };
        print(&format!("{}: {verdict}\n", Text(&config.to_string_lossy())));
        if !problems.is_empty() {
            ending = Ending::Invalid;
        }
    }
    ending
}

fn examine(invocation: &Invocation) -> Result<Vec<Problem>, Problem> {
    let (job, mut problems) = invocation.examine()?;
    problems.extend(Clusters::refusals(&job));
    for problem in &router_config::warnings(&job.modules) {
        telemetry::warn_of(problem);
    }
    problems.extend(read_files(&job, &tables_of(&job, &Metrics::new(0))).err());
    match Loader::offline(&job) {
        Ok(loader) => problems.extend(job.modules.iter().flat_map(|spec| {
            let found = examine_module(&loader, &job, spec).unwrap_or_else(|problem| vec![problem]);
            found
                .into_iter()
                .map(|problem| Problem { place: problem.place.or(spec.provenance.place.clone()), ..problem })
        })),
        // A limit that is out of range explains it.
        Err(_) if !problems.is_empty() => {}
        Err(problem) => return Err(problem),
    }
    Ok(problems)
}

fn examine_module(loader: &Loader, job: &Job, spec: &ModuleSpec) -> Result<Vec<Problem>, Problem> {
    let modules = loader.compile(loader.read(std::slice::from_ref(spec))?, &[])?;
    if !spec.provenance.is_whole {
        return Ok(Vec::new());
    }
    match loader.start(&modules) {
        Ok(chains) => Ok(chains
            .iter()
            .flat_map(|chain| chain.declared_topics())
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

//! `router test`: runs YAML cases through the real core, with memory in place of Kafka.

mod cluster;
mod compare;
mod framing;
mod json;
mod ports;
mod runner;

use std::fs;
use std::path::{Path, PathBuf};

use router_config::read_cases;
use router_core::{Kind, Problem, Text};

use self::runner::Runner;
use super::Ending;
use crate::telemetry;
use crate::telemetry::print;

pub fn test(paths: &[PathBuf], env_file: Option<&Path>) -> Result<Ending, Problem> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            find(path, &mut files)?;
        } else {
            files.push(path.clone());
        }
    }

    let (mut passed, mut failed, mut unrunnable) = (0, 0, Vec::new());
    let (mut runner, mut warnings) = (Runner::new(), Vec::new());
    for file in &files {
        let cases = read_cases(file, env_file).map_err(|problem| unrunnable.push(problem)).unwrap_or_default();
        for case in &cases {
            for warning in router_config::warnings(&case.job.modules) {
                if !warnings.contains(&warning) {
                    telemetry::warn_of(warnings.push_mut(warning));
                }
            }
            let outcome = runner.run_case(case);
            // A module that is missing or refused would fail every case with the same words.
            if let Some(problem) = outcome
                .error
                .as_ref()
                .filter(|problem| !outcome.has_loaded || (problem.kind == Kind::Invalid && case.expect.error.is_none()))
            {
                unrunnable.extend(Some(problem.clone()).filter(|problem| !unrunnable.contains(problem)));
                continue;
            }
            let differences = compare::differences(&case.expect, &outcome);
            if differences.is_empty() {
                passed += 1;
                print(&format!("ok    {}\n", Text(&case.name)));
            } else {
                failed += 1;
                print(&format!("FAIL  {} ({})\n", Text(&case.name), Text(&case.place)));
                let logs = outcome.logs.iter().map(|line| format!("log: {line}"));
                for line in differences.into_iter().chain(logs) {
                    print(&format!("      {}\n", Text(&line)));
                }
            }
        }
    }

    for problem in &unrunnable {
        telemetry::report(problem);
    }
    if passed + failed == 0 && unrunnable.is_empty() {
        return Err(Problem::failed("found no cases").help("name test files `*.test.yaml`, or give a file's path"));
    }
    print(&format!(
        "{passed} passed, {failed} failed{}\n",
        if unrunnable.is_empty() { "" } else { ", and some could not run" }
    ));
    Ok(match (unrunnable.is_empty(), failed) {
        (false, _) => Ending::Invalid,
        (true, 0) => Ending::Success,
        (true, _) => Ending::Failure,
    })
}

fn find(folder: &Path, files: &mut Vec<PathBuf>) -> Result<(), Problem> {
    let unreadable =
        |error| Problem::invalid(format!("cannot read `{}`: {error}", folder.display())).help("check its permissions");
    let mut entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(unreadable)?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().into_owned();
        let path = entry.path().strip_prefix(".").map_or_else(|_| entry.path(), Path::to_owned);
        if name.starts_with('.') || ["target", "node_modules"].contains(&name.as_str()) {
            continue;
        }
        // Links to folders are not followed, because they can form a loop.
        if entry.file_type().map_err(unreadable)?.is_dir() {
            find(&path, files)?;
        } else if name.ends_with(".test.yaml") || name.ends_with(".test.yml") {
            files.push(path);
        }
    }
    Ok(())
}

//! Reads the files of `router test`. Their keys are a promise to users.

use std::collections::BTreeMap;
use std::path::Path;

use router_core::{Problem, Schema, Topic};
use serde::Deserialize;

use super::deserialize::from_node;
use super::environment::Environment;
use super::file::Json;
use super::files::Files;
use super::findings::Findings;
use super::invocation::Rehearsal;
use super::node::{Node, Value};
use super::{CaseRecord, Invocation, Job, Limits, Time, text_file, yaml};

pub struct Case {
    pub name: String,
    pub place: String,
    pub job: Job,
    pub now: Option<Time>,
    pub partitions: BTreeMap<Topic, u32>,
    pub schemas: Vec<Schema>,
    pub input: Vec<CaseRecord>,
    pub expect: Expectation,
}

/// The keys that a file may give once for all its cases.
const SHARED: [&str; 7] = ["config", "module", "modules", "env", "now", "partitions", "schemas"];

#[derive(Deserialize)]
struct FileSection {
    #[serde(rename = "cases")]
    _cases: Json,
}

#[derive(Deserialize)]
struct CaseSection {
    name: String,
    config: Option<String>,
    module: Option<String>,
    modules: Option<Json>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    now: Option<Time>,
    #[serde(default)]
    partitions: BTreeMap<Topic, u32>,
    #[serde(default)]
    schemas: Vec<Schema>,
    #[serde(default)]
    input: Vec<CaseRecord>,
    expect: Expectation,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Expectation {
    pub records: Vec<CaseRecord>,
    pub discards: Option<u64>,
    pub dead_letters: Vec<CaseRecord>,
    pub logs: Vec<String>,
    pub counters: BTreeMap<String, u64>,
    /// Part of the error that stops the run, or refuses a module.
    pub error: Option<String>,
}

pub fn read_cases(path: &Path, env_file: Option<&Path>) -> Result<Vec<Case>, Problem> {
    let limits = Limits::default();
    let mut root = yaml::parse(&text_file::read(path, "the test file", &limits)?, &path.to_string_lossy(), &limits)?;
    include_files(&mut root, &Files::beside(path, &limits))?;
    let mut own = root.clone();
    for key in SHARED {
        own.remove(&[key]);
    }
    from_node::<FileSection>(&own)
        .map_err(|problem| problem.help(format!("a test file has `cases`, and any of `{}`", SHARED.join("`, `"))))?;
    let cases = root.get(&["cases"]).filter(|cases| cases.is_null() || matches!(cases.value, Value::List(_)));
    let cases = cases.ok_or_else(|| {
        Problem::invalid("`cases` must be a list").at(root.place_of(&["cases"])).help("start each case with `- name:`")
    })?;

    let cases = cases.items().map(|(_, case)| {
        let mut case = case.clone();
        let has_own_modules = case.get(&["module"]).or(case.get(&["modules"])).is_some();
        for key in SHARED.iter().filter(|key| !(has_own_modules && key.starts_with("module"))) {
            if let (None, Some(shared)) = (case.get(&[key]), root.get(&[key])) {
                case.set(&[key], shared.clone());
            }
        }
        resolve(&case, path.parent().unwrap_or(Path::new("")), env_file)
    });
    cases.collect()
}

/// Only in modules and schemas: a record's `${file:` is its own.
fn include_files(root: &mut Node, files: &Files) -> Result<(), Problem> {
    let (environment, findings) = (Environment::of_only_files(files), Findings::default());
    let cases = root
        .get(&["cases"])
        .into_iter()
        .flat_map(Node::items)
        .map(|(index, _)| vec!["cases".to_owned(), index.to_string()]);
    for parent in cases.chain([Vec::new()]).collect::<Vec<_>>() {
        for path in ["modules", "schemas"].map(|key| [&parent[..], &[key.to_owned()]].concat()) {
            root.get_mut(&path).into_iter().for_each(|node| environment.expand(node, &path, &findings));
        }
    }
    findings.into_problems().into_iter().next().map_or(Ok(()), Err)
}

fn resolve(node: &Node, folder: &Path, env_file: Option<&Path>) -> Result<Case, Problem> {
    let section: CaseSection = from_node(node)?;
    let refuse = |path: &[&str], message: &str, help: &str| {
        Err(Problem::invalid(message).at(node.place_of(path).unwrap_or_else(|| node.place.clone())).help(help))
    };
    if let Some(index) = section.input.iter().position(|record| record.value.is_none()) {
        return refuse(
            &["input", &index.to_string()],
            "this record has no `value`",
            "write `value: null` for a tombstone",
        );
    }
    if let Some((topic, _)) = section.partitions.iter().find(|(_, count)| **count == 0) {
        return refuse(
            &["partitions", topic.as_str()],
            "a topic has at least one partition",
            "give its count, or leave it out",
        );
    }
    for (path, sketches) in [(&["input"][..], &section.input), (&["expect", "records"], &section.expect.records)] {
        if sketches.iter().any(|expected| expected.cause.is_some() || expected.error.is_some()) {
            return refuse(
                path,
                "only a dead letter has a `cause` or an `error`",
                "list it under `expect.dead_letters`",
            );
        }
    }
    if section.input.is_empty() && section.expect.error.is_none() && section.expect.logs.is_empty() {
        return refuse(&[], "this case has no input, so it tests nothing", "give it `input`");
    }
    let modules = match (&section.module, &section.modules, node.get(&["module"])) {
        (Some(_), Some(_), _) => {
            return refuse(&["module"], "a case has both `module` and `modules`", "keep one of them");
        }
        (None, None, _) if section.config.is_none() => {
            return refuse(&[], "this case has nothing to run", "give it `config` or `module`");
        }
        (.., Some(path)) => {
            let mut module = Node::empty_map(&path.place);
            module.set(&["use"], path.clone());
            Some(Node::new(Value::List(vec![module]), &path.place))
        }
        _ => node.get(&["modules"]).cloned(),
    };

    let invocation = Invocation {
        config: section.config.map(|config| folder.join(config)),
        env_file: env_file.map(Path::to_owned),
        rehearsal: Some(Rehearsal {
            modules: modules.map(|modules| (modules, folder.to_owned())),
            variables: section.env,
        }),
        ..Invocation::default()
    };
    let job = invocation
        .resolve()
        .map_err(|problem| Problem { place: problem.place.or_else(|| node.place_of(&["config"])), ..problem })?;
    let CaseSection { name, now, partitions, schemas, input, expect, .. } = section;
    Ok(Case { name, place: node.place.clone(), job, now, partitions, schemas, input, expect })
}

//! Reads the files of `router test`. Their keys are a promise to users.

use std::collections::BTreeMap;
use std::path::Path;

use router_core::{Problem, Schema, Topic, nearest};
use serde::Deserialize;

use super::case_record::CaseTopic;
use super::case_step::read_entry;
use super::deserialize::from_node;
use super::environment::Environment;
use super::file::Json;
use super::files::Files;
use super::findings::Findings;
use super::invocation::Rehearsal;
use super::node::{Node, Value};
use super::{CaseRecord, Invocation, Job, Limits, Step, TableSource, TableSpec, Time, text_file, yaml};

pub struct Case {
    pub name: String,
    pub place: String,
    pub job: Job,
    pub now: Option<Time>,
    pub partitions: BTreeMap<Topic, u32>,
    pub schemas: Vec<Schema>,
    /// What they hold at the start.
    pub tables: BTreeMap<String, Vec<CaseRecord>>,
    pub input: Vec<Step>,
    pub expect: Expectation,
}

/// The keys that a file may give once for all its cases.
const SHARED: [&str; 8] = ["config", "module", "modules", "env", "now", "partitions", "schemas", "tables"];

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
    partitions: BTreeMap<CaseTopic, u32>,
    #[serde(default)]
    schemas: Vec<Schema>,
    #[serde(default)]
    tables: BTreeMap<String, Vec<Json>>,
    #[serde(default)]
    input: Vec<Json>,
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
    let input = read_list(node, &["input"], section.input.len(), Step::read)?;
    let mut tables = BTreeMap::new();
    for (name, records) in &section.tables {
        tables.insert(name.clone(), read_list(node, &["tables", name], records.len(), read_entry)?);
    }
    if let Some((CaseTopic(topic), _)) = section.partitions.iter().find(|(_, count)| **count == 0) {
        return refuse(
            &["partitions", topic.as_str()],
            "a topic has at least one partition",
            "give its count, or leave it out",
        );
    }
    if section.expect.records.iter().any(|expected| expected.cause.is_some() || expected.error.is_some()) {
        let message = "only a dead letter has a `cause` or an `error`";
        return refuse(&["expect", "records"], message, "list it under `expect.dead_letters`");
    }
    let has_records = input.iter().any(|step| matches!(step, Step::Record(_)));
    if !has_records && section.expect.error.is_none() && section.expect.logs.is_empty() {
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
    let mut job = invocation
        .resolve()
        .map_err(|problem| Problem { place: problem.place.or_else(|| node.place_of(&["config"])), ..problem })?;
    let updated = input.iter().filter_map(|step| if let Step::Update(name, _) = step { Some(name) } else { None });
    for name in tables.keys().chain(updated) {
        match job.tables.iter_mut().find(|table| table.name == *name) {
            Some(table) if tables.contains_key(name) => table.source = TableSource::Case,
            Some(_) => {}
            None if invocation.config.is_none() => job.tables.push(TableSpec::of_case(name)),
            None => {
                let near = nearest(name, job.tables.iter().map(|table| &*table.name));
                let help = near.map_or("add it to the config".to_owned(), |near| format!("did you mean `{near}`?"));
                let path = if tables.contains_key(name) { &["tables", name][..] } else { &["input"] };
                return refuse(path, &format!("the config has no table `{name}`"), &help);
            }
        }
    }
    let CaseSection { name, now, partitions, schemas, expect, .. } = section;
    let partitions = partitions.into_iter().map(|(CaseTopic(topic), count)| (topic, count)).collect();
    Ok(Case { name, place: node.place.clone(), job, now, partitions, schemas, tables, input, expect })
}

/// Reads the `length` items of the list at `path`.
fn read_list<T>(
    case: &Node,
    path: &[&str],
    length: usize,
    read: impl Fn(&Node, &str) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    let Some(list) = case.get(path).filter(|_| length > 0) else { return Ok(Vec::new()) };
    match list.value {
        Value::List(_) => {
            list.items().map(|(index, item)| read(item, &format!("{}[{index}]", path.join(".")))).collect()
        }
        _ => Err(Problem::invalid(format!("`{}` must be a list of records", path.join(".")))
            .at(list.place.clone())
            .help("write it as in `[{key: a, value: b}]`")),
    }
}

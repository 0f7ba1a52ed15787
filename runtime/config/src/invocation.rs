//! What the command line asked for. It is kept, so that a reload can read the same files again.
//!
//! Flags are written into the file's tree before it is checked, so both get the same rules and errors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use router_core::Problem;

use super::deserialize::{from_node, from_node_leniently};
use super::environment::Environment;
use super::file::{File, Format};
use super::files::Files;
use super::findings::Findings;
use super::format_flags::FormatFlags;
use super::job::{End, Job};
use super::node::{Node, Value};
use super::resolve::Resolver;
use super::{Limits, digest_of, ends, modules, outputs, security, text_file, yaml};

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub config: Option<PathBuf>,
    pub env_file: Option<PathBuf>,
    pub modules: Vec<ModuleFlag>,
    /// Each `--where`.
    pub conditions: Vec<String>,
    pub formats: FormatFlags,
    pub brokers: Option<String>,
    pub from: Vec<String>,
    pub end: Option<End>,
    pub input_format: Option<Format>,
    pub output_format: Option<Format>,
    /// Flags that stand for one key: the flag, the key's dotted path, and the value.
    pub settings: Vec<(&'static str, String, String)>,
    pub properties: Vec<(String, String)>,
    pub rehearsal: Option<Rehearsal>,
}

/// What a case of `router test` changes in its config.
#[derive(Clone, Debug)]
pub struct Rehearsal {
    /// With the folder that their paths start from.
    pub(super) modules: Option<(Node, PathBuf)>,
    pub(super) variables: BTreeMap<String, String>,
}

/// A `--module`, with the `--set`s that follow it.
#[derive(Clone, Debug)]
pub struct ModuleFlag {
    pub source: String,
    pub settings: Vec<(String, String)>,
}

impl Invocation {
    pub fn set(&mut self, flag: &'static str, key: &str, value: impl ToString) {
        self.settings.push((flag, key.to_owned(), value.to_string()));
    }

    /// The files that `resolve` reads, apart from those that the config includes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.config.iter().chain(&self.env_file).chain(&self.formats.protos).map(PathBuf::as_path)
    }

    /// Fails with the first problem.
    pub fn resolve(&self) -> Result<Job, Problem> {
        let (job, problems) = self.examine()?;
        problems.into_iter().next().map_or(Ok(job), Err)
    }

    /// Finds every problem that it can, and the job as far as it could be read.
    pub fn examine(&self) -> Result<(Job, Vec<Problem>), Problem> {
        let findings = Findings::default();
        // The file cannot raise the limits under which it is read.
        let mut flags = Node::empty_map("the flags");
        self.apply_settings(&mut flags);
        let limits: Limits = from_node::<File>(&flags)?.limits;
        let files = Files::beside(self.config.as_deref().unwrap_or(Path::new("")), &limits);
        let (mut root, config_digest) = self.read_file(&limits, &files, &findings)?;
        self.apply_flags(&mut root, &self.formats.config(&limits)?);
        let mut module_folder = self.config.as_deref().filter(|_| self.modules.is_empty()).and_then(Path::parent);
        if let Some((modules, folder)) = self.rehearsal.as_ref().and_then(|rehearsal| rehearsal.modules.as_ref()) {
            set(&mut root, "modules", modules.clone());
            module_folder = Some(folder);
        }
        security::expand_tls_switches(&mut root);
        outputs::quote_bare_templates(&mut root);
        let file: File = from_node_leniently(&mut root, &findings);
        let module_folder = module_folder.unwrap_or(Path::new(""));
        let job = Resolver { invocation: self, root: &root, module_folder, findings: &findings }.resolve(file);
        Ok((Job { included_files: files.into_paths(), config_digest, ..job }, findings.into_problems()))
    }

    /// Also gives its digest.
    fn read_file(
        &self,
        limits: &Limits,
        files: &Files,
        findings: &Findings,
    ) -> Result<(Node, Option<String>), Problem> {
        let environment = match &self.env_file {
            Some(path) => {
                Environment::with_file(&text_file::read(path, "the env file", limits)?, &path.to_string_lossy())?
            }
            None => Environment::default(),
        };
        let Some(path) = &self.config else {
            let mut root = Node::empty_map("the flags");
            // So that a test of a bare module sees its failures, and goes on after them.
            for (key, value) in [("dead_letter.topic", "dead-letters"), ("output.stdout.format", "records")] {
                if self.rehearsal.is_some() {
                    set(&mut root, key, text(value, "the test"));
                }
            }
            return Ok((root, None));
        };
        let bytes = text_file::read_bytes(path, "the config", limits)?;
        let mut root = yaml::parse(&text_file::decode(&bytes, path, "the config")?, &path.to_string_lossy(), limits)?;
        if matches!(&root.value, Value::Map(entries) if entries.is_empty()) {
            return Err(Problem::invalid(format!("the config `{}` is empty", path.display()))
                .help("give it `input`, `modules` and `output`"));
        }
        if let Some(key) = ["config_size", "config_depth"].into_iter().find(|key| root.get(&["limits", key]).is_some())
        {
            return Err(Problem::invalid(format!("`limits.{key}` applies before this file is read"))
                .at(root.place_of(&["limits", key]))
                .help(format!("use `--limit {key}=VALUE`")));
        }
        // What a flag replaces may name a variable that is not set.
        for key in &self.replaced_keys(&root) {
            root.remove(&key.split('.').collect::<Vec<_>>());
        }
        let environment = environment.with_files(files);
        match &self.rehearsal {
            Some(rehearsal) => {
                disconnect(&mut root);
                environment.with_variables(&rehearsal.variables).expand(&mut root, &[], findings);
            }
            None => environment.expand(&mut root, &[], findings),
        }
        Ok((root, Some(digest_of(&bytes))))
    }

    fn replaced_keys(&self, root: &Node) -> Vec<&str> {
        let mut keys: Vec<&str> = self.settings.iter().map(|(_, key, _)| key.as_str()).collect();
        if !self.from.is_empty() {
            keys.extend(["input.stdin", "input.kafka.topics", "input.kafka.topic_pattern", "input.kafka.partitions"]);
        }
        if !self.modules.is_empty() || self.rehearsal.as_ref().is_some_and(|rehearsal| rehearsal.modules.is_some()) {
            keys.push("modules");
        }
        if self.brokers.is_some() {
            keys.push(self.brokers_key(root));
        }
        if keys.contains(&"output.kafka.topic") {
            keys.push("output.stdout");
        }
        keys
    }

    fn brokers_key(&self, root: &Node) -> &'static str {
        let reads_kafka = !self.from.is_empty() || root.get(&["input", "kafka"]).is_some();
        if reads_kafka { "input.kafka.brokers" } else { "output.kafka.brokers" }
    }

    fn apply_settings(&self, root: &mut Node) {
        for (flag, key, value) in &self.settings {
            set(root, key, text(value, flag));
        }
    }

    fn apply_flags(&self, root: &mut Node, reading: &Node) {
        self.apply_settings(root);
        if let Some(brokers) = &self.brokers {
            set(root, self.brokers_key(root), text(brokers, "--brokers"));
        }
        if !self.from.is_empty() {
            let topics = self.from.iter().flat_map(|topics| topics.split(',')).map(|topic| text(topic, "--from"));
            set(root, "input.kafka.topics", Node::new(Value::List(topics.collect()), "--from"));
        }
        if !self.modules.is_empty() {
            let modules = self.modules.iter().map(ModuleFlag::to_node).collect();
            set(root, "modules", Node::new(Value::List(modules), "--module"));
        }
        let printing = self.formats.is_given().then(|| self.formats.printing_module(reading.clone()));
        for module in
            self.conditions.iter().map(|condition| modules::where_module(condition, reading.clone())).chain(printing)
        {
            if root.get(&["modules"]).is_none_or(Node::is_null) {
                set(root, "modules", Node::new(Value::List(Vec::new()), modules::WHERE));
            }
            if let Some(Node { value: Value::List(modules), .. }) = root.get_mut(&["modules".to_owned()]) {
                modules.push(module);
            }
        }
    }
}

impl ModuleFlag {
    fn to_node(&self) -> Node {
        let mut module = Node::empty_map("--module");
        set(&mut module, "use", text(&self.source, "--module"));
        for (key, value) in &self.settings {
            let path: Vec<_> = ["config"].into_iter().chain(key.split('.')).collect();
            // A later `a.b=1` replaces an earlier `a=1`.
            for length in 2..path.len() {
                if module.get(&path[..length]).is_some_and(|node| node.text().is_some()) {
                    module.remove(&path[..length]);
                }
            }
            module.set(&path, yaml::scalar(value, "--set"));
        }
        module
    }
}

/// Takes out what only a real run needs, so that a test needs none of its variables.
fn disconnect(root: &mut Node) {
    for key in ["admin", "telemetry", "schema_registry", "instance_id", "delivery"] {
        root.remove(&[key]);
    }
    for (side, name) in &ends::kafka_sections(root) {
        for key in ["properties", "tls", "sasl", "schema_registry"] {
            root.remove(&[side, name, key]);
        }
        for path in [[*side, name, "brokers"], [*side, name, "group"]] {
            if let Some(place) = root.get(&path).map(|node| node.place.clone()) {
                root.set(&path, text(side, &place));
            }
        }
    }
}

fn text(value: &str, flag: &str) -> Node {
    Node::new(Value::Text(value.to_owned()), flag)
}

fn set(root: &mut Node, key: &str, node: Node) {
    root.set(&key.split('.').collect::<Vec<_>>(), node);
}

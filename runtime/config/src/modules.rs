//! The chain of modules that a config lists, and where each part of it is written.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use router_core::{OnError, Problem};

use super::builtins;
use super::file::ModuleSection;
use super::format_flags::FORMAT;
use super::limits::ModuleLimits;
use super::node::{Node, Value};
use super::reference::{Reference, parse_digest};
use super::resolve::Resolver;

pub const WHERE: &str = "--where";

#[derive(Clone, Debug, PartialEq)]
pub enum ModuleSource {
    File(PathBuf),
    Oci(Reference),
    Embedded(&'static [u8]),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ModuleSpec {
    /// Unique in the chain.
    pub name: Arc<str>,
    pub source: ModuleSource,
    /// The digest that its bytes must have.
    pub pin: Option<String>,
    /// What follows `builtin:`.
    pub builtin: Option<&'static str>,
    /// JSON text.
    pub config: String,
    pub on_error: Option<OnError>,
    pub limits: ModuleLimits,
    pub provenance: Provenance,
}

/// Where a module is listed. Moving it to another line does not make it another module.
#[derive(Clone, Debug)]
pub struct Provenance {
    pub place: Option<String>,
    /// None of its `config` had to be set aside.
    pub is_whole: bool,
    /// Each key of its `config`, with its place.
    keys: Vec<(String, String)>,
}

impl PartialEq for Provenance {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl ModuleSpec {
    /// Its path, or else its name.
    pub fn described(&self) -> String {
        match &self.source {
            ModuleSource::File(path) => path.display().to_string(),
            ModuleSource::Oci(reference) => reference.to_string(),
            ModuleSource::Embedded(_) => self.name.to_string(),
        }
    }

    /// Turns an error from its `configure` into one that points at the key.
    pub fn refusal(&self, error: &str) -> Problem {
        self.problem("refuses its config", error)
    }

    /// The same for a mistake that it starts in spite of.
    pub fn mistake(&self, error: &str) -> Problem {
        self.problem("has a mistake in its config", error)
    }

    fn problem(&self, what: &str, error: &str) -> Problem {
        let (error, help) =
            error.split_once("\nhelp: ").unwrap_or((error, "correct its `config`, or its `--set KEY=VALUE`"));
        let (key, rest) = error.split_once(": ").unwrap_or_default();
        let place = self.provenance.keys.iter().find(|(known, _)| known == key).map(|(_, place)| place.clone());
        match place.as_deref() {
            Some(WHERE) => return Problem::invalid(rest).at(place).help(help),
            Some(FORMAT) if key == "proto.message" => {
                return Problem::invalid(rest).at("--message".to_owned()).help(help);
            }
            Some(FORMAT) => {
                let help = "give a proto2 or proto3 file, and repeat `--proto` for each file that it imports";
                return Problem::invalid(rest).at("--proto".to_owned()).help(help);
            }
            _ => {}
        }
        Problem::invalid(format!("the module `{}` {what}: {error}", self.described()))
            .at(place.filter(|place| !place.starts_with("--")).or(self.provenance.place.clone()))
            .help(help)
    }

    pub fn embedded(name: &str, bytes: &'static [u8], config: &str) -> Self {
        let source = ModuleSource::Embedded(bytes);
        Self {
            name: name.into(),
            source,
            pin: None,
            builtin: None,
            config: config.to_owned(),
            on_error: None,
            limits: ModuleLimits::default(),
            provenance: Provenance { place: None, is_whole: true, keys: Vec::new() },
        }
    }
}

impl Resolver<'_> {
    pub fn modules(&self, sections: Vec<ModuleSection>) -> Vec<ModuleSpec> {
        let keys = self.item_keys("modules");
        let mut names = HashSet::new();
        for (key, name) in keys.iter().zip(&sections).filter_map(|(key, section)| Some((key, section.name.clone()?))) {
            let key = format!("{key}.name");
            if name.is_empty() || name.len() > 100 || name.contains(char::is_control) {
                self.report(&key, "this is not a module's name", "use 1 to 100 printable characters");
            } else if !names.insert(name.clone()) {
                self.report(&key, &format!("two modules are named `{name}`"), "rename one");
            }
        }
        let specs = keys.iter().zip(sections).map(|(key, section)| {
            let (path, place) = (self.module_folder.join(&section.source), self.place_of(key));
            let builtin = section.source.strip_prefix(builtins::PREFIX);
            let (source, known) = match builtin.map(builtins::find) {
                None if Reference::is_meant_by(&section.source) => (self.oci_source(key, &section.source), None),
                None => (ModuleSource::File(path.clone()), None),
                Some(Ok((name, bytes))) => (ModuleSource::Embedded(bytes), Some(name)),
                Some(Err(problem)) => {
                    self.findings.report(problem.at(place.clone()));
                    (ModuleSource::Embedded(&[]), None)
                }
            };
            let name = section.name.unwrap_or_else(|| {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                let stem = if let ModuleSource::Oci(reference) = &source { reference.name().into() } else { stem };
                let flag = place.as_deref().filter(|place| [WHERE, FORMAT].contains(place));
                let stem = flag.map_or(builtin.unwrap_or(&stem), |flag| flag.trim_start_matches('-'));
                let stem = stem.replace(char::is_control, "_");
                let mut candidates = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
                candidates.find(|name| names.insert(name.clone())).unwrap_or_default()
            });
            let config = section.config.map(|json| json.0).filter(|json| json != "null");
            let mut keys = Vec::new();
            if let Some(config) = self.node(&format!("{key}.config")) {
                gather_places(config, "", &mut keys);
            }
            ModuleSpec {
                name: name.into(),
                source,
                pin: section.sha256.and_then(|text| self.pin(key, &text)),
                builtin: known,
                config: config.unwrap_or_else(|| "{}".to_owned()),
                on_error: section.on_error,
                limits: section.limits,
                provenance: Provenance {
                    keys,
                    place: place.filter(|place| !place.starts_with("--")),
                    is_whole: !self.is_spoilt(&format!("{key}.config")),
                },
            }
        });
        specs.collect()
    }

    fn oci_source(&self, key: &str, text: &str) -> ModuleSource {
        text.parse().map(ModuleSource::Oci).unwrap_or_else(|help| {
            self.report(&format!("{key}.use"), "this is not the address of a module in a registry", help);
            ModuleSource::Embedded(&[])
        })
    }

    fn pin(&self, key: &str, text: &str) -> Option<String> {
        let pin = parse_digest(text);
        if pin.is_none() {
            let help = "give the digest that `router inspect` or `sha256sum` prints";
            self.report(&format!("{key}.sha256"), "`sha256` is not 64 hexadecimal digits", help);
        }
        pin
    }
}

/// The place of every key under `node`, by its path as a module's error spells it.
fn gather_places(node: &Node, path: &str, places: &mut Vec<(String, String)>) {
    let mut add = |path: String, place: &str, inner| {
        gather_places(inner, &path, places);
        places.push((path, place.to_owned()));
    };
    for (index, item) in node.items() {
        add(format!("{path}[{index}]"), &item.place, item);
    }
    if let Value::Map(entries) = &node.value {
        let dot = if path.is_empty() { "" } else { "." };
        for entry in entries {
            add(format!("{path}{dot}{}", entry.key), &entry.place, &entry.node);
        }
    }
}

/// What `--where` stands for. `config` says how to read.
pub fn where_module(condition: &str, config: Node) -> Node {
    let text = |text: &str| Node::new(Value::Text(text.to_owned()), WHERE);
    let (mut case, mut module) = (Node::empty_map(WHERE), Node::empty_map(WHERE));
    case.set(&["when"], text(condition));
    module.set(&["use"], text("builtin:switch"));
    module.set(&["config"], config);
    module.set(&["config", "cases"], Node::new(Value::List(vec![case]), WHERE));
    module.set(&["config", "otherwise"], text("discard"));
    module
}

//! Chains of built-in modules that work as documented, and seldom as their authors expect.

use router_core::Problem;
use serde_json::Value;

use super::ModuleSpec;

pub fn warnings(modules: &[ModuleSpec]) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for (index, module) in modules.iter().enumerate() {
        let warning = match module.builtin {
            Some("map") => two_formats(module),
            Some("rekey" | "debezium") => subject_left_behind(module, &modules[index + 1..]),
            _ => None,
        };
        warnings.extend(warning.map(|warning| warning.at(module.provenance.place.clone())));
    }
    warnings
}

fn settings(module: &ModuleSpec) -> Value {
    serde_json::from_str(&module.config).unwrap_or_default()
}

fn two_formats(map: &ModuleSpec) -> Option<Problem> {
    let settings = settings(map);
    let (from, to) = (settings["format"].as_str().unwrap_or("json"), settings["output_format"].as_str()?);
    let message = format!(
        "the module `{}` converts only the records that match `when`, so one topic can get both `{from}` and `{to}`",
        map.name
    );
    let problem =
        Problem::invalid(message).help("filter with a `builtin:switch` first, or convert in a module without `when`");
    (from != to && !settings["when"].is_null()).then_some(problem)
}

fn subject_left_behind(module: &ModuleSpec, later: &[ModuleSpec]) -> Option<Problem> {
    let settings = settings(module);
    let is_framed = |format: &str, proto: &str| {
        matches!(settings[format].as_str(), Some("avro" | "registry" | "protobuf")) && settings[proto].is_null()
    };
    let uses_subjects = is_framed("format", "proto") || is_framed("key_format", "key_proto");
    let uses_subjects = uses_subjects && settings["output_format"] != "json";
    let mover = later.iter().find(|later| uses_subjects && may_change_topic(later))?;
    let message = format!(
        "the module `{}` registers or finds its schemas under the topic that a record is headed for so far, and `{}` may then change the topic",
        module.name, mover.name
    );
    Some(Problem::invalid(message).help(format!("put `{}` before it", mover.name)))
}

fn may_change_topic(module: &ModuleSpec) -> bool {
    let settings = settings(module);
    match module.builtin {
        Some("switch") => {
            let cases = settings["cases"].as_array().into_iter().flatten();
            cases.chain([&settings["otherwise"]]).any(|case| !case["to"].is_null())
        }
        Some("map") => !settings["topic"].is_null(),
        Some("dedupe") => !settings["duplicates"]["to"].is_null(),
        Some("rate_limit") => !settings["over"]["to"].is_null(),
        Some("fields") | None => true,
        Some(_) => false,
    }
}

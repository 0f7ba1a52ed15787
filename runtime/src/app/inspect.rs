//! `router inspect`: what a module is and what it asks for.

use std::sync::Arc;

use router_config::Invocation;
use router_core::{Chain, Problem, Text};
use router_sandbox::{Import, Module, Sandboxes, StartError};

use super::Ending;
use super::loader::Loader;
use crate::telemetry::print;

pub fn inspect(invocation: &Invocation) -> Result<Ending, Problem> {
    let job = invocation.resolve()?;
    let loader = Loader::offline(&job, &Sandboxes::open())?;
    for module in loader.load(&job.modules)? {
        let description = module.describe();
        let mut rows = vec![
            ("module", vec![module.spec.described()]),
            ("digest", vec![module.digest.clone()]),
            ("size", vec![bytesize::ByteSize(module.size as u64).to_string()]),
            ("contract", vec![description.contract]),
            ("form", vec![if description.is_batching { "batching" } else { "typed" }.to_owned()]),
        ];
        rows.extend(configured(&loader, &module, description.typed_hooks));
        let imports = description.imports.into_iter().map(|(name, import)| match import {
            Import::Given => name,
            Import::Empty => format!("{name} (empty or refused)"),
            Import::Trapping => format!("{name} (traps if called)"),
        });
        rows.push(("imports", imports.collect()));
        for (label, lines) in rows {
            let lines = if lines.is_empty() { vec!["none".to_owned()] } else { lines };
            for (index, line) in lines.iter().enumerate() {
                print(&format!("{:10}{}\n", if index == 0 { label } else { "" }, Text(line)));
            }
        }
    }
    Ok(Ending::Success)
}

/// A module in the batching form says which hooks it has only once it is configured.
fn configured(
    loader: &Loader,
    module: &Arc<Module>,
    typed_hooks: Option<Vec<&str>>,
) -> Vec<(&'static str, Vec<String>)> {
    match loader.start(std::slice::from_ref(module)) {
        Ok(chains) => {
            let hooks: Vec<_> = chains.iter().flat_map(|chain| chain.hooks()).map(|hook| hook.name()).collect();
            let topics = chains.iter().flat_map(|chain| chain.declared_topics());
            let state = chains.iter().any(Chain::uses_state).then(|| ("state", vec!["declared".to_owned()]));
            let rows = [("hooks", vec![hooks.join(", ")]), ("declares", topics.map(ToString::to_string).collect())];
            rows.into_iter().chain(state).collect()
        }
        Err(StartError::Refused(problem) | StartError::Outage(problem)) => {
            let hooks = typed_hooks
                .map_or("unknown until it is configured; give `--set KEY=VALUE`".to_owned(), |hooks| hooks.join(", "));
            vec![("hooks", vec![hooks]), ("configure", vec![problem.message])]
        }
    }
}

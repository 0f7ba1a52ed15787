//! What can be told about a module without running it.

use router_core::Hook;

use super::bindings::{PACKAGE, VERSION};
use super::{Module, linker};

pub struct Description {
    pub contract: String,
    pub is_batching: bool,
    /// `None` in the batching form, where only the running module can say.
    pub typed_hooks: Option<Vec<&'static str>>,
    pub imports: Vec<(String, Import)>,
    pub exports: Vec<String>,
}

pub enum Import {
    Given,
    /// It is linked, with nothing behind it.
    Empty,
    Trapping,
}

impl Module {
    pub fn describe(&self) -> Description {
        let (engine, kind, exports) = (self.linked.engine(), self.linked.component().component_type(), &self.exports);
        let version = kind.exports(engine).find_map(|(name, _)| Some(name.strip_prefix(PACKAGE)?.rsplit_once('@')?.1));
        let typed = [
            (Hook::OnConsume, exports.consuming.is_some()),
            (Hook::Route, exports.routing.is_some()),
            (Hook::OnSend, exports.sending.is_some()),
            (Hook::OnAcknowledgement, exports.acknowledging.is_some()),
            (Hook::OnCommit, exports.committing.is_some()),
        ];
        let imports = kind.imports(engine).map(|(name, _)| {
            let is_empty = ["wasi:filesystem/", "wasi:sockets/", "wasi:cli/environment", "wasi:cli/stdin"]
                .iter()
                .any(|start| name.starts_with(start));
            let import = match linker::provides(name) {
                true if is_empty => Import::Empty,
                true => Import::Given,
                false => Import::Trapping,
            };
            (name.to_owned(), import)
        });
        Description {
            contract: format!("{PACKAGE}@{}", version.unwrap_or(VERSION)),
            is_batching: exports.batching.is_some(),
            typed_hooks: exports
                .batching
                .is_none()
                .then(|| typed.iter().filter(|(_, has)| *has).map(|(hook, _)| hook.name()).collect()),
            imports: imports.collect(),
            exports: kind.exports(engine).map(|(name, _)| name.to_owned()).collect(),
        }
    }
}

//! A module that is read, compiled and linked, and from which every worker makes its instance.

use std::any::Any;
use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use router_config::{Limits, ModuleSpec, digest_of};
use router_core::{Problem, Version};
use wasmtime::component::{Component, InstancePre};

use super::bindings::{PACKAGE, VERSION, acknowledging, batching, committing, consuming, lifecycle, routing, sending};
use super::host::State;
use super::{Sandbox, linker, wrap};

/// A module's bytes. Reading is apart from compiling, so that a reload can tell that nothing changed.
pub struct ModuleFile {
    pub spec: ModuleSpec,
    /// `sha256:` and the hash of the file.
    pub digest: String,
    pub bytes: Cow<'static, [u8]>,
}

impl ModuleFile {
    /// Every module's bytes come through here, so none runs that does not match its pin.
    pub fn new(spec: &ModuleSpec, bytes: Cow<'static, [u8]>) -> Result<Self, Problem> {
        let digest = digest_of(&bytes);
        if let Some(pin) = spec.pin.as_ref().filter(|pin| **pin != digest) {
            let message = format!("the module `{}` is pinned to {pin}, but its content is {digest}", spec.described());
            return Err(Problem::invalid(message).help("restore that content, or review this and change `sha256`"));
        }
        Ok(Self { spec: spec.clone(), digest, bytes })
    }

    pub fn read(spec: &ModuleSpec, path: &Path, limits: &Limits) -> Result<Self, Problem> {
        Self::new(spec, read_within(path, limits)?.into())
    }
}

fn read_within(path: &Path, limits: &Limits) -> Result<Vec<u8>, Problem> {
    let (name, limit) = (path.display(), limits.module_size);
    let unreadable = |error| {
        Problem::invalid(format!("cannot read the module `{name}`: {error}"))
            .help("check the path, which in a config is relative to that file, and that the module is built, as by `router build`")
    };
    let too_large = || {
        Problem::invalid(format!("the module `{name}` is over `limits.module_size` ({limit})"))
            .help("build it in release mode, or raise the limit")
    };
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > limit.0 as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    file.take(limit.0 as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > limit.0 { Err(too_large()) } else { Ok(bytes) }
}

pub struct Module {
    pub spec: ModuleSpec,
    pub digest: String,
    /// Of the file, in bytes.
    pub size: usize,
    pub limits: Limits,
    pub(super) linked: InstancePre<State>,
    pub(super) exports: Exports,
    _shared_code: Arc<Component>,
}

pub(super) struct Exports {
    pub lifecycle: Option<lifecycle::GuestIndices>,
    pub batching: Option<batching::GuestIndices>,
    pub consuming: Option<consuming::GuestIndices>,
    pub routing: Option<routing::GuestIndices>,
    pub sending: Option<sending::GuestIndices>,
    pub acknowledging: Option<acknowledging::GuestIndices>,
    pub committing: Option<committing::GuestIndices>,
}

impl Module {
    /// `limits` are the job's.
    pub fn load(sandbox: &Sandbox, file: ModuleFile, limits: &Limits) -> Result<Arc<Self>, Problem> {
        let ModuleFile { spec, digest, bytes } = file;
        let name = spec.described();
        let component = sandbox.component(&name, &bytes, &digest)?;
        check_contract(&name, &component)?;

        let mismatch = |error: wasmtime::Error| {
            Problem::invalid(format!("the module `{name}` does not fit the contract {PACKAGE}@{VERSION}: {error:#}"))
                .help("build it against this router's `router.wit`, or upgrade the router")
        };
        let linked = linker::link(&sandbox.linker, &component).map_err(mismatch)?;
        macro_rules! exports {
            ($($interface:ident),*) => {
                Exports {$(
                    $interface: exports(&component, stringify!($interface))
                        .then(|| $interface::GuestIndices::new(&linked))
                        .transpose()
                        .map_err(mismatch)?,
                )*}
            };
        }
        let exports = exports!(lifecycle, batching, consuming, routing, sending, acknowledging, committing);
        Ok(Arc::new(Self {
            limits: spec.limits.over(limits),
            size: bytes.len(),
            spec,
            digest,
            linked,
            exports,
            _shared_code: component,
        }))
    }

    pub fn for_rollout(modules: &[Arc<Self>]) -> Vec<Arc<dyn router_core::Module>> {
        modules.iter().map(|module| Arc::clone(module) as _).collect()
    }

    /// The modules that `for_rollout` gave to a version.
    pub fn of_version(version: &Version) -> Vec<Arc<Self>> {
        let ours =
            |module: &Arc<dyn router_core::Module>| (Arc::clone(module) as Arc<dyn Any + Send + Sync>).downcast().ok();
        version.modules.iter().filter_map(ours).collect()
    }
}

impl router_core::Module for Module {
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn digest(&self) -> &str {
        &self.digest
    }
}

fn exports(component: &Component, interface: &str) -> bool {
    component.get_export_index(None, format!("{PACKAGE}/{interface}@{VERSION}")).is_some()
}

fn check_contract(name: &str, component: &Component) -> Result<(), Problem> {
    let (engine, kind) = (component.engine(), component.component_type());
    let exported: Vec<_> = kind.exports(engine).map(|(name, _)| name).collect();
    let mut names = kind.imports(engine).map(|(name, _)| name).chain(exported.iter().copied());
    let is_foreign = |name: &&str| name.starts_with(PACKAGE) && !name.contains("@1.");
    if let Some(foreign) = names.find(is_foreign) {
        return Err(Problem::invalid(format!(
            "the module `{name}` is for another version of the contract: `{foreign}`"
        ))
        .help(format!("build it against {PACKAGE}@{VERSION}, or use a router of its version")));
    }
    let hooks = ["batching", "consuming", "routing", "sending", "acknowledging", "committing"];
    if hooks.iter().any(|interface| exports(component, interface)) {
        Ok(())
    } else {
        Err(wrap::no_hooks(name, &exported))
    }
}

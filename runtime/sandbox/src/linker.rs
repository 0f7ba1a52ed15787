//! Decides what a module's imports are bound to.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker, LinkerInstance, ResourceType};
use wasmtime::{Engine, Result, bail};

use super::bindings::{PACKAGE, fields, host, schemas, state, tables};
use super::host::State;
use super::wasi;

pub fn new(engine: &Engine) -> Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    host::add_to_linker::<_, HasSelf<State>>(&mut linker, |state| state)?;
    fields::add_to_linker::<_, HasSelf<State>>(&mut linker, |state| state)?;
    schemas::add_to_linker::<_, HasSelf<State>>(&mut linker, |state| state)?;
    tables::add_to_linker::<_, HasSelf<State>>(&mut linker, |state| state)?;
    state::add_to_linker::<_, HasSelf<State>>(&mut linker, |state| state)?;
    wasi::add_to_linker(&mut linker)?;
    Ok(linker)
}

/// Any other import becomes a trap.
pub fn provides(import: &str) -> bool {
    import.starts_with(PACKAGE) || wasi::provides(import)
}

/// Toolchains import interfaces that a module never calls, such as `wasi:http`. Those become traps.
///
/// Wasmtime's own stubbing would also replace WASI interfaces of another patch version.
pub fn link(base: &Linker<State>, component: &Component) -> Result<InstancePre<State>> {
    let engine = component.engine();
    let mut linker = base.clone();
    let mut resources = Vec::new();
    for (name, import) in component.component_type().imports(engine) {
        match import.ty {
            ComponentItem::ComponentInstance(instance) if provides(name) => {
                resources.extend(instance.exports(engine).filter_map(|(_, export)| match export.ty {
                    ComponentItem::Resource(resource) => Some(resource),
                    _ => None,
                }));
            }
            item => stub(&mut linker.root(), engine, name, name, item, &mut resources)?,
        }
    }
    linker.instantiate_pre(component)
}

fn stub(
    linker: &mut LinkerInstance<'_, State>,
    engine: &Engine,
    import: &str,
    name: &str,
    item: ComponentItem,
    resources: &mut Vec<ResourceType>,
) -> Result<()> {
    match item {
        ComponentItem::ComponentInstance(instance) => {
            let mut linker = linker.instance(name)?;
            for (name, export) in instance.exports(engine) {
                stub(&mut linker, engine, import, name, export.ty, resources)?;
            }
        }
        ComponentItem::ComponentFunc(_) => {
            let import = import.to_owned();
            linker.func_new(name, move |_, _, _, _| bail!("it called `{import}`, which modules are not given"))?;
        }
        // One that an earlier import defined is only an alias here.
        ComponentItem::Resource(resource) if !resources.contains(&resource) => {
            resources.push(resource);
            linker.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))?;
        }
        _ => {}
    }
    Ok(())
}

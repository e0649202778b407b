//! Resolves a guest's imports. An imported function that the host does not offer traps when it is
//! called, since toolchains import much that a program never uses.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{self, Component, LinkerInstance, ResourceType};
use wasmtime::{Engine, InstancePre, Linker, Module, Result, bail, ensure};
use wasmtime_wasi::p2::bindings::sync::CommandPre;

use super::imports;
use super::state::State;

/// The version under which wasmtime-wasi defines its interfaces.
const WASI_VERSION: &str = "0.2.12";

pub enum LinkedGuest {
    Module(InstancePre<State>),
    Component(CommandPre<State>),
}

pub fn link_module(linker: &Linker<State>, module: &Module) -> Result<LinkedGuest> {
    let entry_point = module.get_export("_start").and_then(|export| export.func().cloned());
    ensure!(
        entry_point.is_some_and(|start| start.params().len() + start.results().len() == 0),
        "it exports no `_start` function without parameters and results"
    );
    let mut linker = linker.clone();
    linker.define_unknown_imports_as_traps(module)?;
    linker.instantiate_pre(module).map(LinkedGuest::Module)
}

pub fn link_component(engine: &Engine, component: &Component) -> Result<LinkedGuest> {
    let mut linker = component::Linker::new(engine);
    linker.allow_shadowing(true);
    // wasmtime's `define_unknown_imports_as_traps` would hide each WASI interface that is imported
    // with another patch version. So all imports are traps first, and the host's replace them.
    let mut resources = Vec::new();
    for (name, import) in component.component_type().imports(engine) {
        let name = match name.split_once("@0.2.") {
            Some((interface, _)) if name.starts_with("wasi:") => {
                &format!("{interface}@{WASI_VERSION}")
            }
            _ => name,
        };
        define_trap(engine, &mut linker.root(), "", name, import.ty, &mut resources)?;
    }
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    imports::add_to_component_linker(&mut linker)?;
    CommandPre::new(linker.instantiate_pre(component)?).map(LinkedGuest::Component)
}

/// `prefix` qualifies `name` in the trap's message. `resources` lists those already defined, which
/// other interfaces only alias.
fn define_trap(
    engine: &Engine,
    linker: &mut LinkerInstance<'_, State>,
    prefix: &str,
    name: &str,
    item: ComponentItem,
    resources: &mut Vec<ResourceType>,
) -> Result<()> {
    struct UnavailableResource;
    match item {
        ComponentItem::ComponentFunc(_) => {
            let message = format!("unknown import: `{prefix}{name}` has not been defined");
            linker.func_new(name, move |_, _, _, _| bail!("{message}"))
        }
        ComponentItem::ComponentInstance(instance) => {
            let prefix = format!("{}#", name.split('@').next().unwrap_or(name));
            let mut linker = linker.instance(name)?;
            instance.exports(engine).try_for_each(|(name, export)| {
                define_trap(engine, &mut linker, &prefix, name, export.ty, resources)
            })
        }
        ComponentItem::Resource(resource) if !resources.contains(&resource) => {
            resources.push(resource);
            linker.resource(name, ResourceType::host::<UnavailableResource>(), |_, _| Ok(()))
        }
        _ => Ok(()),
    }
}

/// Compiles `wasm`, and returns its native code if it links as a WASI command.
pub fn compile_command(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>> {
    if crate::engine::is_component(wasm) {
        let component = Component::from_binary(engine, wasm)?;
        link_component(engine, &component)?;
        component.serialize()
    } else {
        let module = Module::from_binary(engine, wasm)?;
        link_module(&imports::create_linker(engine)?, &module)?;
        module.serialize()
    }
}

//! Connects QuickJS's module loader to the bytecode of `lib/`, and to the loader in `lib/modules.js`.

use rquickjs::context::EvalOptions;
use rquickjs::loader::bundle::Bundle;
use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::promise::PromiseState;
use rquickjs::{Ctx, Module, Object, Promise, Result, Value};

use crate::{add_function, call_hook};

const LIBRARY: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/library.rs"));
/// The prefix of the names in [`LIBRARY`].
const INTERNAL_PREFIX: &str = "internal:";

pub struct Modules;

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        importer: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        if !importer.starts_with(INTERNAL_PREFIX) {
            return call_hook(ctx, "resolveModule", (specifier, importer));
        }
        let library_name = specifier.strip_prefix("./").map(|it| format!("{INTERNAL_PREFIX}{it}"));
        Ok(library_name.unwrap_or_else(|| specifier.into()))
    }
}

impl Loader for Modules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        attributes: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js>> {
        if name.starts_with(INTERNAL_PREFIX) {
            return Bundle(LIBRARY).load(ctx, name, attributes);
        }
        let source: String = call_hook(ctx, "getModuleSource", (name,))?;
        let module = Module::declare(ctx.clone(), name, source)?;
        call_hook::<()>(ctx, "initializeMeta", (module.meta()?, name))?;
        Ok(module)
    }
}

pub fn add_functions(native: &Object<'_>) -> Result<()> {
    add_function(native, "evaluateScript", evaluate_script)?;
    add_function(native, "importModule", import_module)?;
    add_function(native, "getPromiseState", get_promise_state)
}

fn evaluate_script(ctx: Ctx<'_>, source: String, name: String) -> Result<Value<'_>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(name);
    ctx.eval_with_options(source, options)
}

/// Evaluates the module `name` up to its first `await`. Returns `{ promise, namespace }`.
fn import_module(ctx: Ctx<'_>, name: String) -> Result<Object<'_>> {
    // `Module::import` is asynchronous, and a second `Module::declare` would duplicate the module.
    let literal = ctx.json_stringify(name)?.ok_or(rquickjs::Error::Unknown)?.to_string()?;
    let source = format!("import * as namespace from {literal}; export {{ namespace }};");
    let (module, promise) = Module::declare(ctx.clone(), INTERNAL_PREFIX, source)?.eval()?;
    let result = Object::new(ctx)?;
    result.set("promise", promise)?;
    result.set("namespace", module.get::<_, Value>("namespace")?)?;
    Ok(result)
}

/// Returns `{ state, value }`.
fn get_promise_state<'js>(ctx: Ctx<'js>, promise: Promise<'js>) -> Result<Object<'js>> {
    let state = match promise.state() {
        PromiseState::Pending => "pending",
        PromiseState::Resolved => "fulfilled",
        PromiseState::Rejected => "rejected",
    };
    let value = promise.result::<Value>().map(|result| result.unwrap_or_else(|_| ctx.catch()));
    let result = Object::new(ctx)?;
    result.set("state", state)?;
    result.set("value", value)?;
    Ok(result)
}

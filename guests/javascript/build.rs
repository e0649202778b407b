//! Compiles `lib/*.js` to QuickJS bytecode, so that no run has to parse them.

use std::fmt::Write;
use std::path::Path;
use std::{env, error::Error, fs};

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::module::WriteOptions;
use rquickjs::{CatchResultExt, Context, Ctx, Module, Runtime};

/// QuickJS loads a module's imports while it compiles the module, but does not link them.
struct EmptyModules;

impl Resolver for EmptyModules {
    fn resolve<'js>(
        &mut self,
        _: &Ctx<'js>,
        _: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<String> {
        Ok(specifier.into())
    }
}

impl Loader for EmptyModules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<Module<'js>> {
        Module::declare(ctx.clone(), name, "")
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=lib");
    let runtime = Runtime::new()?;
    runtime.set_loader(EmptyModules, EmptyModules);
    let context = Context::full(&runtime)?;
    let mut paths =
        fs::read_dir("lib")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "js"));
    paths.sort();
    let mut table = String::new();
    for path in paths {
        let name = format!("internal:{}", path.file_name().unwrap_or_default().display());
        let source = fs::read(&path)?;
        let bytecode = context.with(|ctx| {
            let options = WriteOptions { strip_source: true, ..WriteOptions::default() };
            let module = Module::declare(ctx.clone(), name.as_str(), source);
            module.and_then(|module| module.write(options)).catch(&ctx).map_err(|it| it.to_string())
        })?;
        writeln!(table, "({name:?}, b\"{}\"),", bytecode.escape_ascii())?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("library.rs"), format!("&[{table}]"))?)
}

//! Describes a bundle without running any of its checks.

use std::collections::BTreeSet;
use std::fmt;

use donegate_core::bundle::{BundleSource, BundleStore, PackedFile};
use donegate_core::criteria::{
    BUNDLE_DIRECTORY_VARIABLE, BundleMetadata, Check, Diagnostic, RequiredCapability,
    format_grant_flag,
};
use donegate_core::gate::{Draft, Route, load_bundle_draft};
use donegate_core::report::{Engine, ResolvedBundle};
use donegate_core::support::digest::Digest;
use donegate_core::support::error::{Context, Error, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::text::{format_one_line, pluralize, sanitize_text};
use donegate_shell::compile::{self, CompileOptions, Script};
use serde::Serialize;
use serde_json::Value;

use super::imports::{list_imports, starts_programs};

#[derive(Serialize)]
pub struct Inspection {
    version: u32,
    digest: Digest,
    bundle: BundleMetadata,
    /// Key fingerprints, trusted or not. `bundle verify` checks trust.
    signers: Vec<String>,
    /// Whether it runs with no native program.
    portable: bool,
    needs: BTreeSet<RequiredCapability>,
    checks: Vec<InspectedCheck>,
    /// The criteria's other fields, such as `inject`.
    criteria: Value,
    includes: Vec<ResolvedBundle>,
    files: Vec<PackedFile>,
    /// The diagnostics that would prevent it from running.
    problems: Vec<Diagnostic>,
}

#[derive(Serialize)]
struct InspectedCheck {
    #[serde(flatten)]
    check: Check,
    engine: Engine,
    /// The reason that it needs native programs.
    #[serde(rename = "why")]
    fallback_reason: Option<String>,
    imports: Vec<String>,
}

pub fn inspect_bundle(source: &BundleSource, store: &BundleStore) -> Result<Inspection> {
    let unpacked = store.open(source)?;
    let mut draft = load_bundle_draft(&source.to_string(), &unpacked)?;
    let bundle = draft.criteria.bundle.clone().unwrap_or_default();
    draft.expand(store, &bundle.build_placeholders())?;
    let mut problems = draft.list_diagnostics();
    if problems.is_empty() && draft.criteria.checks.iter().any(|check| check.module.is_some()) {
        problems = draft.clone().freeze()?.diagnose_modules(&state_dir()?, &mut |_| {})?;
    }
    let mut checks: Vec<_> = (std::mem::take(&mut draft.criteria.checks).into_iter())
        .map(|check| InspectedCheck::new(check, &draft))
        .collect::<Result<_>>()?;
    // List parameters once for the bundle, not in each check's `env`.
    let parameters =
        bundle.build_variables(&bundle.build_placeholders()).map_err(Error::invalid)?;
    let service_envs = draft.criteria.services.iter_mut().map(|service| &mut service.env);
    for env in checks.iter_mut().map(|inspected| &mut inspected.check.env).chain(service_envs) {
        env.retain(|name, value| {
            name != BUNDLE_DIRECTORY_VARIABLE
                && !parameters.contains(&(name.clone(), value.clone()))
        });
    }
    let requested = checks.iter().flat_map(|inspected| inspected.check.needs.iter().cloned());
    let native = (!draft.criteria.services.is_empty()
        || checks.iter().any(|inspected| inspected.fallback_reason.is_some()))
    .then_some(RequiredCapability::Native);
    let needs: BTreeSet<_> = requested.chain(native).collect();
    Ok(Inspection {
        version: donegate_core::report::VERSION,
        digest: unpacked.header.digest,
        bundle,
        signers: draft.includes.bundles.remove(0).signers,
        portable: problems.is_empty() && !needs.contains(&RequiredCapability::Native),
        needs,
        checks,
        criteria: draft.criteria.to_json_with_names(str::to_owned)?,
        includes: draft.includes.bundles,
        files: unpacked.header.contents.files,
        problems,
    })
}

impl InspectedCheck {
    fn new(check: Check, draft: &Draft) -> Result<Self> {
        let (engine, fallback_reason, imports) =
            match check.module.as_ref().and_then(|it| draft.files.get(it)) {
                Some(wasm) => {
                    let imports =
                        list_imports(wasm).or_invalid(format_args!("check {}", check.id))?;
                    let exec = imports.iter().find(|import| starts_programs(import));
                    (Engine::Module, exec.map(|import| format!("it imports {import}")), imports)
                }
                None if check.script.is_some() => (Engine::Module, None, Vec::new()),
                None => {
                    let script = check.run.as_deref().and_then(|run| compile::parse(run).ok());
                    match Route::select_for_command(
                        &check,
                        script.as_ref(),
                        &donegate_core::gate::create_status_watch(&check, script.as_ref()),
                        false,
                    ) {
                        Route::Wrapped(reason) => (Engine::Wrapped, Some(reason), Vec::new()),
                        route => {
                            let reason =
                                script.and_then(|script| find_argument_fallback(&script, &check));
                            (route.get_engine(), reason, Vec::new())
                        }
                    }
                }
            };
        Ok(Self { check, engine, fallback_reason, imports })
    }
}

/// The reason that a compiled check falls back to bash with the values of its `env`, which
/// include the defaults of parameters.
fn find_argument_fallback(script: &Script, check: &Check) -> Option<String> {
    // An empty value is the placeholder of a parameter with no default.
    let variables = check.env.iter().filter(|(_, value)| !value.is_empty());
    let options = CompileOptions {
        sample_values: variables.map(|(name, value)| (name.as_str(), value.as_str())).collect(),
        ..CompileOptions::default()
    };
    compile::compile(script, &options).err().map(|reason| reason.to_string())
}

/// Bundle text is never truncated and never starts a line, so it cannot imitate donegate's output.
impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |label: &str, text: &str| {
            let text = sanitize_text(text.trim_end()).replace('\n', "\n             | ");
            writeln!(f, "{label:<12} {text}")
        };
        let BundleMetadata { name, version, description, params, .. } = &self.bundle;
        for (label, text) in [("name", name), ("version", version), ("description", description)] {
            text.iter().try_for_each(|text| row(label, text))?;
        }
        row("digest", &self.digest.to_string())?;
        row("signed by", &join_or(self.signers.iter().cloned(), "nobody"))?;
        row(
            "portable",
            if self.portable {
                "yes: it starts no native program"
            } else if !self.problems.is_empty() {
                "no: it has a problem that prevents it from running"
            } else {
                "no: it starts native programs"
            },
        )?;
        let requested = self.needs.iter().filter(|need| **need != RequiredCapability::Native);
        row(
            "requests",
            &join_or(
                requested.map(|need| format!("{need} ({})", format_grant_flag(need))),
                "no grants",
            ),
        )?;
        for (name, parameter) in params {
            let default = parameter.default.as_ref().map(|value| format!("= {:?}", value.0));
            let default = default.unwrap_or_else(|| "(no default)".to_owned());
            let description = parameter.description.as_deref().unwrap_or_default();
            row("parameter", &format!("{name} {default}  {description}"))?;
        }
        for (field, value) in self.criteria.as_object().into_iter().flatten() {
            row(field, &value.to_string())?;
        }
        for included in &self.includes {
            row("includes", &format!("{} ({})", included.reference, included.digest))?;
            for skipped in &included.skipped {
                row("  skips", &format!("{}: {}", skipped.id, skipped.reason))?;
            }
        }
        for inspected in &self.checks {
            row(
                "check",
                &format!("{} ({})", format_one_line(&inspected.check.id, 200), inspected.engine),
            )?;
            let fields = serde_json::to_value(&inspected.check).map_err(|_| fmt::Error)?;
            for (field, value) in fields.as_object().into_iter().flatten().filter(|it| it.0 != "id")
            {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                row(&format!("  {field}"), &text)?;
            }
            inspected.fallback_reason.iter().try_for_each(|reason| row("  native", reason))?;
            if inspected.check.module.is_some() {
                row("  imports", &join_or(inspected.imports.iter().cloned(), "nothing"))?;
            }
        }
        for file in &self.files {
            let executable = if file.executable { ", executable" } else { "" };
            row(
                "file",
                &format!("{} ({}{executable})", file.path, pluralize(file.size as usize, "byte")),
            )?;
        }
        self.problems.iter().try_for_each(|problem| row("problem", &problem.message))
    }
}

fn join_or(items: impl Iterator<Item = String>, none: &str) -> String {
    items.reduce(|all, item| format!("{all}, {item}")).unwrap_or_else(|| none.to_owned())
}

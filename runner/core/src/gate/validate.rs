//! Semantic validation of decoded criteria.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use donegate_host::Program;
use donegate_shell::compile::{self, Script};
use donegate_shell::lint::CommandTree;
use donegate_shell::status::StatusWatch;
use donegate_shell::test_command::{self, TestCommand};

use super::globs::find_glob_error;
use super::refusals::{Refusal, list_refusals};
use super::watch::create_status_watch;
use crate::criteria::{Check, Criteria, Diagnostics, FileContents, Service, TestRules};
use crate::script::FrozenScript;
use crate::support::line_pattern::LinePattern;
use crate::support::paths::is_contained_relative_path;
use crate::support::text::sanitize_text;

const MAX_CHECKS: usize = 10_000;
const MAX_ID_BYTES: usize = 200;
const MAX_SERVICES: usize = 32;
const MAX_RETRIES: u32 = 100;

/// The results of parsing a check, cached for running it.
#[derive(Clone, Debug, Default)]
pub struct PreparedCheck {
    pub script: Option<Script>,
    pub watch: StatusWatch,
    pub refusals: Vec<Refusal>,
    pub command: TestCommand,
    pub program: Option<Arc<Program>>,
    pub frozen_script: Option<Arc<FrozenScript>>,
    pub expect_line: Option<LinePattern>,
    pub reject_line: Option<LinePattern>,
}

/// Adds every diagnostic for `criteria`, and prepares each check.
pub fn validate_criteria(
    criteria: &Criteria,
    files: &FileContents,
    diagnostics: &mut Diagnostics,
) -> Vec<PreparedCheck> {
    if criteria.checks.len() > MAX_CHECKS {
        diagnostics.add(
            "/check",
            "too_many",
            format!("more than the limit of {MAX_CHECKS} checks"),
        );
        return Vec::new();
    }
    for (field, paths) in [("outputs", &criteria.outputs), ("cache", &criteria.cache)] {
        for (index, path) in
            paths.iter().enumerate().filter(|(_, path)| !is_contained_relative_path(path))
        {
            let message = format!("`{}` must be a relative path with no `..`", path.display());
            diagnostics.add(format!("/{field}/{index}"), "bad_path", message);
        }
    }
    let mut programs = HashMap::new();
    if !criteria.include.is_empty() {
        diagnostics.add("/include", "bad_include", "the included bundles have not been read");
    }
    validate_protection(criteria, diagnostics);
    super::schemas::validate_schemas(criteria, files, diagnostics);
    super::graph::validate_dependencies(&criteria.checks, diagnostics);
    validate_services(&criteria.services, diagnostics);
    let mut ids = HashSet::new();
    let prepared = criteria.checks.iter().enumerate().map(|(index, check)| {
        let is_stored = index < diagnostics.stored_check_count;
        let mut add = |field: &str, code, message: String| {
            diagnostics.add(
                format!("/check/{index}/{field}"),
                code,
                format!("check {}: {message}", check.id),
            );
        };
        if !ids.insert(&check.id) {
            add("id", "duplicate_id", "an earlier check has the same id; give each its own".into());
        }
        validate_fields(check, files, &mut add);
        let program = check.module.as_ref().and_then(|name| {
            let wasm = files.get(name)?;
            Some(Arc::clone(
                programs.entry(name).or_insert_with(|| Arc::new(Program::user(wasm.to_vec()))),
            ))
        });
        let frozen_script = check.script.as_ref().and_then(|name| {
            let script = FrozenScript::decode(files.get(name)?);
            if script.is_none() {
                add("script", "bad_script", format!("`{name}` is not a frozen script"));
            }
            script.map(Arc::new)
        });
        let prepared = PreparedCheck { program, frozen_script, ..prepare_check(check, &mut add) };
        for refusal in prepared.refusals.iter().filter(|_| !is_stored) {
            add(refusal.field, refusal.code, refusal.message.clone());
        }
        prepared
    });
    prepared.collect()
}

fn validate_services(services: &[Service], diagnostics: &mut Diagnostics) {
    if services.len() > MAX_SERVICES {
        let message = format!("more than the limit of {MAX_SERVICES} services");
        return diagnostics.add("/service", "too_many", message);
    }
    let mut ids = HashSet::new();
    for (index, service) in services.iter().enumerate() {
        let Service { id, run, ready, env, may_change, .. } = service;
        let mut add = |field: &str, code, message: String| {
            let pointer = format!("/service/{index}/{field}");
            diagnostics.add(pointer, code, format!("service {id}: {message}"));
        };
        if !ids.insert(id) {
            add(
                "id",
                "duplicate_id",
                "an earlier service has the same id; give each its own".into(),
            );
        }
        let check = Check { id: id.clone(), env: env.clone(), ..Check::run(run) };
        validate_fields(&check, &FileContents::new(), &mut add);
        parse_command("run", run, &mut add);
        if let Some(ready) = ready {
            parse_command("ready", ready, &mut add);
        }
        if let Some((glob_index, error)) = find_glob_error(may_change) {
            add(&format!("may_change/{glob_index}"), "bad_glob", error.to_string());
        }
    }
}

fn validate_fields(
    check: &Check,
    files: &FileContents,
    add: &mut impl FnMut(&str, &'static str, String),
) {
    let id = &check.id;
    if id.trim().is_empty()
        || id.len() > MAX_ID_BYTES
        || id.contains(char::is_control)
        || sanitize_text(id) != *id
    {
        add(
            "id",
            "bad_id",
            format!("an id is one line of visible text, of at most {MAX_ID_BYTES} bytes"),
        );
    }
    match (&check.run, &check.module) {
        (None, None) if check.script.is_some() => {}
        (None, None) => add("run", "missing_field", "it needs `script`, `run` or `module`".into()),
        _ if check.script.is_some() => {
            add("script", "conflict", "it has `script` and also `run` or `module`; keep one".into())
        }
        (Some(_), Some(_)) => {
            add("module", "conflict", "it has both `run` and `module`; keep one".into())
        }
        (Some(_), None) if !check.args.is_empty() => add(
            "args",
            "conflict",
            "`args` belongs to `module` and `script`; write them in `run`".into(),
        ),
        (None, Some(name)) if files.get(name).is_some_and(|bytes| !bytes.starts_with(b"\0asm")) => {
            add("module", "bad_module", format!("`{name}` is not a WebAssembly binary"));
        }
        _ => {}
    }
    if check.retries > MAX_RETRIES {
        add("retries", "too_many", format!("`retries` exceeds the limit of {MAX_RETRIES}"));
    }
    for name in check.env.keys().filter(|name| name.is_empty() || name.contains(['=', '\0'])) {
        add("env", "bad_env", format!("`{name}` cannot be the name of a variable"));
    }
    let words = check
        .args
        .iter()
        .map(|arg| ("args", arg))
        .chain(check.env.values().map(|value| ("env", value)));
    for (field, _) in words.filter(|(_, word)| word.contains('\0')) {
        add(
            field,
            "nul",
            "arguments and environment variables cannot contain a NUL character".into(),
        );
    }
}

fn parse_command(
    field: &str,
    command: &str,
    add: &mut impl FnMut(&str, &'static str, String),
) -> Option<Script> {
    if command.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
        add(field, "empty_command", "the command is empty".into());
        return None;
    }
    compile::parse(command)
        .map_err(|error| add(field, "syntax", format!("bash syntax error: {error}")))
        .ok()
}

fn prepare_check(check: &Check, add: &mut impl FnMut(&str, &'static str, String)) -> PreparedCheck {
    let script = check.run.as_deref().and_then(|run| parse_command("run", run, add));
    let shape = script.as_ref().map(CommandTree::from_script);
    let watch = create_status_watch(check, script.as_ref());
    let refusals = list_refusals(check, shape.as_ref(), &watch);
    if let Some(error) =
        check.tests.as_ref().and_then(|rules| find_test_rules_error(rules, shape.as_ref()))
    {
        add("tests", "bad_tests", error);
    }
    let mut pattern = |field, source: &Option<String>| {
        LinePattern::new(source.as_deref()?)
            .map_err(|error| add(field, "bad_pattern", error.to_string()))
            .ok()
    };
    PreparedCheck {
        script,
        watch,
        refusals,
        command: shape.as_ref().map(TestCommand::from_tree).unwrap_or_default(),
        program: None,
        frozen_script: None,
        expect_line: pattern("expect_line", &check.expect_line),
        reject_line: pattern("reject_line", &check.reject_line),
    }
}

/// Adds the diagnostics for `protect`, `restore`, `inject` and `may_change`.
fn validate_protection(criteria: &Criteria, diagnostics: &mut Diagnostics) {
    let check_globs =
        criteria.checks.iter().enumerate().filter(|(_, check)| !check.may_change.is_empty());
    let check_globs =
        check_globs.map(|(index, check)| (format!("/check/{index}/may_change"), &check.may_change));
    let own_globs = [("/protect", &criteria.protect), ("/restore", &criteria.restore)];
    let included_globs = criteria.included_protect.iter().chain(&criteria.included_restore);
    let lists = own_globs.into_iter().chain(included_globs.map(|list| ("/include", list)));
    for (pointer, patterns) in check_globs.chain(lists.map(|(name, list)| (name.to_owned(), list)))
    {
        if let Some((index, error)) = find_glob_error(patterns) {
            diagnostics.add(format!("{pointer}/{index}"), "bad_glob", error);
        }
    }
    for (index, injection) in criteria.inject.iter().enumerate() {
        if !is_contained_relative_path(Path::new(&injection.to)) {
            diagnostics.add(
                format!("/inject/{index}/to"),
                "bad_path",
                format!("`{}` must be a relative path with no `..`", injection.to),
            );
        }
    }
}

/// The reason that `rules` are invalid for `command`, if any.
fn find_test_rules_error(rules: &TestRules, command: Option<&CommandTree>) -> Option<String> {
    let mut names = rules
        .report
        .iter()
        .chain(&rules.must_pass)
        .chain(&rules.known_failures)
        .chain(&rules.may_vanish);
    if names.any(|name| name.trim().is_empty() || name.contains('\0')) {
        return Some("a name in `tests` is empty or contains a NUL character".into());
    }
    match &rules.report {
        _ if rules.known_failures.is_empty() => None,
        None => Some(
            "`known_failures` needs `report`, because printed output cannot prove which tests failed".into(),
        ),
        Some(_) => test_command::find_known_failures_conflict(command?)
            .map(|reason| format!("with `known_failures`, {reason}")),
    }
}

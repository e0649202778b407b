//! `donegate explain`

use donegate_core::criteria::{Check, Diagnostic, RequiredCapability, Service, format_grant_flag};
use donegate_core::evaluate::Request;
use donegate_core::gate::{Route, create_status_watch};
use donegate_core::report::{self, Engine, Warning};
use donegate_core::support::error::{Exit, Result};
use donegate_core::support::text::format_one_line;
use donegate_core::support::time_limit::TimeLimit;
use donegate_shell::compile;
use serde::Serialize;

use super::flags::{CriteriaFlags, RequestFlags};
use super::global::Global;
use super::output::{print, print_json};

const EXAMPLES: &str = "\
Examples:
  donegate explain
  donegate explain --run 'npm test | tail -5' --json

It exits 2 if `donegate check` would refuse the criteria.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("result", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    criteria: CriteriaFlags,
    #[command(flatten)]
    request: RequestFlags,
}

#[derive(Serialize)]
struct Explanation {
    version: u32,
    services: Vec<ServicePlan>,
    checks: Vec<CheckPlan>,
    /// The problems that belong to no check.
    problems: Vec<Diagnostic>,
}

#[derive(Serialize)]
struct ServicePlan {
    id: String,
    command: String,
    ready: Option<String>,
    timeout: TimeLimit,
}

#[derive(Serialize)]
struct CheckPlan {
    id: String,
    command: String,
    engine: Engine,
    #[serde(rename = "why")]
    engine_reason: String,
    required: bool,
    timeout: TimeLimit,
    /// `None` if it follows every earlier check.
    depends_on: Option<Vec<String>>,
    retries: u32,
    needs: Vec<RequiredCapability>,
    problems: Vec<Diagnostic>,
    warnings: Vec<Warning>,
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    let workspace = global.discover_workspace()?;
    let request = args.request.build_request(&workspace)?;
    let mut draft = args.criteria.load(&workspace)?;
    let mut problems = draft.list_diagnostics();
    if problems.is_empty() && draft.criteria.checks.iter().any(|check| check.module.is_some()) {
        problems = super::modules::diagnose_modules(&draft.clone().freeze()?)?;
    }
    problems.extend(draft.diagnose_unmeasurable());
    let exit = if problems.is_empty() { Exit::Complete } else { Exit::Invalid };

    let checks = draft.criteria.checks.iter().map(|check| plan_check(check, &request)).collect();
    let services = draft.criteria.services.iter().map(plan_service).collect();
    let mut explanation =
        Explanation { version: report::VERSION, services, checks, problems: Vec::new() };
    for problem in problems {
        let check = problem.get_check_index().and_then(|index| explanation.checks.get_mut(index));
        check.map_or(&mut explanation.problems, |check| &mut check.problems).push(problem);
    }
    if global.json { print_json(&explanation) } else { print(&describe(&explanation)) }?;
    Ok(exit)
}

fn plan_service(service: &Service) -> ServicePlan {
    ServicePlan {
        id: service.id.clone(),
        command: service.run.clone(),
        ready: service.ready.clone(),
        timeout: service.get_ready_timeout(),
    }
}

fn plan_check(check: &Check, request: &Request) -> CheckPlan {
    let script = check.run.as_deref().and_then(|run| compile::parse(run).ok());
    let watch = create_status_watch(check, script.as_ref());
    let route = check
        .run
        .as_ref()
        .map(|_| Route::select_for_command(check, script.as_ref(), &watch, false));
    let subject = format!("check {}", check.id);
    let hidden = watch.list_hidden_statuses().map(|command| {
  Warning::new("hidden_status", &subject, format_args!("bash's last status would hide a failure of `{command}`; with `strict`, it fails the check"))
});
    let unwatched =
        watch.unwatched.iter().map(|reason| Warning::new("unwatched_command", &subject, reason));
    let (engine, engine_reason) = match route {
        Some(Route::Wrapped(reason)) => (Engine::Wrapped, reason),
        Some(route) => (
            route.get_engine(),
            "it only reads, with tools that are compiled; it starts no process".to_owned(),
        ),
        None if check.script.is_some() => {
            (Engine::Module, "it is a script, which runs in WebAssembly".to_owned())
        }
        None => (Engine::Module, "it is a WASI module already".to_owned()),
    };
    let mut needs = check.needs.clone();
    if engine == Engine::Wrapped && !needs.contains(&RequiredCapability::Native) {
        needs.insert(0, RequiredCapability::Native);
    }
    CheckPlan {
        id: check.id.clone(),
        command: check.command(),
        engine,
        engine_reason,
        required: check.is_required(),
        timeout: request.get_check_timeout(check),
        depends_on: check.depends_on.clone(),
        retries: check.retries,
        needs,
        problems: Vec::new(),
        warnings: hidden.chain(unwatched).collect(),
    }
}

fn describe(explanation: &Explanation) -> String {
    let mut text = String::new();
    let mut line =
        |indent: &str, line: String| text.extend([indent, &format_one_line(&line, 2000), "\n"]);
    let problem = |problem: &Diagnostic| format!("problem: {} [{}]", problem.message, problem.code);
    for service in &explanation.services {
        line("", format!("{}: service (starts before the checks)", service.id));
        line("  ", format!("$ {}", service.command));
        if let Some(ready) = &service.ready {
            line("  ", format!("ready within {}: {ready}", service.timeout));
        }
    }
    let is_parallel = explanation.checks.iter().any(|check| check.depends_on.is_some());
    for (index, check) in explanation.checks.iter().enumerate() {
        let optional = if check.required { "" } else { ", not required" };
        line("", format!("{}: {} (timeout {}{optional})", check.id, check.engine, check.timeout));
        line("  ", format!("$ {}", check.command));
        line("  ", format!("why: {}", check.engine_reason));
        if is_parallel {
            let dependencies = match &check.depends_on {
                Some(ids) if !ids.is_empty() => ids.join(", "),
                None if index > 0 => "every earlier check".to_owned(),
                _ => "no check".to_owned(),
            };
            line("  ", format!("depends on: {dependencies}"));
        }
        if check.retries > 0 {
            line("  ", format!("retries: {}", check.retries));
        }
        for need in check.needs.iter().filter(|need| **need != RequiredCapability::Native) {
            line("  ", format!("needs: {need}, from {}", format_grant_flag(need)));
        }
        check.problems.iter().for_each(|item| line("  ", problem(item)));
        for warning in &check.warnings {
            line("  ", format!("warning: {} [{}]", warning.message, warning.code));
        }
    }
    explanation.problems.iter().for_each(|item| line("", problem(item)));
    text
}

//! `donegate hook`

use std::env;
use std::fmt::{Display, Write};
use std::process::ExitCode;

use clap::builder::PossibleValue;
use clap::{CommandFactory, Subcommand, ValueEnum};
use donegate_core::evaluate::{Evaluator, Request};
use donegate_core::gate::{Draft, Gate};
use donegate_core::report::Report;
use donegate_core::support::error::{Exit, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::text::sanitize_text;
use donegate_core::support::time_limit::TimeLimit;
use donegate_core::support::workspace::Workspace;
use serde_json::json;

use super::Cli;
use super::flags::{CapabilityFlags, TimeFlags};
use super::global::Global;
use super::interrupt::Interrupt;
use super::output::{print, print_json, print_stderr};
use super::probe::{self, NO_JAIL};
use crate::agent::feedback::suggest_grant_flags;
use crate::agent::hook::{self, HookStatus, Options, SettingsFile, resolve_deadline};
use crate::policy::grants::Grants;
use crate::policy::harness::Harness;
use crate::policy::session::Session;
use crate::render::terminal::{ProgressDisplay, TextFormat};

const EXAMPLES: &str = "\
Examples:
  donegate init && donegate hook install codex
  donegate hook uninstall codex

A harness runs `donegate hook HARNESS` itself, with its payload on standard input. The reply, usage
errors included, is in that harness's dialect.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[arg(required = true, ignore_case = true)]
    harness: Option<Harness>,
    #[command(flatten)]
    time: TimeFlags,
    #[command(flatten)]
    capabilities: CapabilityFlags,
}

impl ValueEnum for Harness {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}

#[derive(Subcommand)]
enum Action {
    /// Add the gate to a harness's settings
    #[command(
        after_help = "Examples:\n  donegate hook install claude\n  donegate hook install codex --project --deadline 30m"
    )]
    Install {
        #[command(flatten)]
        location: HookLocation,
        /// The timeout of the evaluation at each stop [default: 15m; 9m for kimi]
        #[arg(long, value_name = "TIME")]
        deadline: Option<TimeLimit>,
        /// Do not run the checks to find the grants that they need
        #[arg(long)]
        no_check: bool,
    },
    /// Remove the gate from a harness's settings
    #[command(after_help = "Example:\n  donegate hook uninstall claude")]
    Uninstall {
        #[command(flatten)]
        location: HookLocation,
    },
}

#[derive(clap::Args)]
struct HookLocation {
    #[arg(ignore_case = true)]
    harness: Harness,
    /// Use the project's shared settings instead of the user's
    #[arg(long)]
    project: bool,
}

impl HookLocation {
    fn resolve_target(&self, global: &Global) -> Result<SettingsFile> {
        let workspace = self.project.then(|| global.discover_workspace()).transpose()?;
        SettingsFile::new(
            self.harness,
            workspace.as_ref().map(|workspace| workspace.root.as_path()),
        )
    }
}

pub fn run(args: Args, global: &Global) -> Result<ExitCode> {
    match (args.action, args.harness) {
        (Some(Action::Install { location, deadline, no_check }), _) => {
            install(&location, deadline, no_check, global)?
        }
        (Some(Action::Uninstall { location }), _) => uninstall(&location, global)?,
        (None, harness) => {
            let options = Options {
                directory: global.directory.as_ref().map(|_| ".".into()),
                timeout: args.time.timeout,
                deadline: args.time.deadline,
                registration: format!("{:?}", env::args_os().collect::<Vec<_>>()),
                grants: &|| args.capabilities.load_grants(),
            };
            return Ok(
                hook::handle_call(harness.expect("clap requires a harness"), &options).into()
            );
        }
    }
    Ok(Exit::Complete.into())
}

/// Handles a usage error in a command that a harness may have run. Harnesses interpret exit status
/// 2 as a refusal, and some would retry indefinitely.
pub fn handle_usage_error(error: &dyn Display) -> Option<ExitCode> {
    let matches = Cli::command().ignore_errors(true).try_get_matches().ok()?;
    matches.subcommand_matches("hook").filter(|hook| hook.subcommand().is_none())?;
    let mut arguments = env::args_os().skip_while(|argument| argument != "hook").skip(1);
    let harness_name = arguments.find(|argument| !argument.as_encoded_bytes().starts_with(b"-"))?;
    let error = error.to_string();
    Some(match Harness::from_str(&harness_name.to_string_lossy(), true).ok() {
        Some(harness) => {
            hook::reply_to_usage_error(harness, error.lines().next().unwrap_or_default()).into()
        }
        None => {
            print_stderr(error.trim_end());
            ExitCode::FAILURE
        }
    })
}

fn install(
    location: &HookLocation,
    deadline: Option<TimeLimit>,
    no_check: bool,
    global: &Global,
) -> Result<()> {
    let target = location.resolve_target(global)?;
    let deadline = resolve_deadline(location.harness, deadline)?;
    let changed = target.install(deadline)?;
    let print_text = |text: String| {
        if global.json { Ok(()) } else { print(&sanitize_text(&text)) }
    };
    print_text(format!(
        "The gate is {} in {}\n",
        if changed { "installed" } else { "already installed" },
        target.file.display()
    ))?;

    let workspace = discover_workspace_or_cwd(global)?;
    let mut steps = Vec::new();
    let mut report = None;
    if global.discover_workspace().is_err() || workspace.find_criteria().is_none() {
        steps.push(
            "it gates each project that has a donegate.toml: run `donegate init` in one".to_owned(),
        );
    } else if !no_check {
        print_text("Running the checks once, as the hook will:\n".to_owned())?;
        report = run_trial(&workspace, Some(location.harness), deadline, global, &mut steps)?;
    }
    if !probe::has_jail(&state_dir()?) {
        steps.push(NO_JAIL.to_owned());
    }
    let status = target.get_status(&workspace);
    steps.retain(|step| !status.obstacles.contains(step));
    if global.json {
        return print_json(
            &json!({"version": donegate_core::report::VERSION, "changed": changed, "hook": status, "steps": steps, "report": report}),
        );
    }
    let HookStatus { obstacles, caveat, .. } = status;
    let mut text = String::new();
    for step in obstacles.into_iter().chain(caveat.map(str::to_owned)).chain(steps) {
        let _ = writeln!(text, "- {step}");
    }
    print_text(if text.is_empty() {
        "It is active from the next session on.\n".to_owned()
    } else {
        format!("What remains:\n{text}")
    })
}

/// Returns the workspace, or else the current directory, since user-level hooks apply everywhere.
pub fn discover_workspace_or_cwd(global: &Global) -> Result<Workspace> {
    global.discover_workspace().or_else(|_| Workspace::at(".".as_ref()))
}

/// Runs the checks as the hook of `harness` will, and adds to `steps` what a person has to do.
pub fn run_trial(
    workspace: &Workspace,
    harness: Option<Harness>,
    deadline: TimeLimit,
    global: &Global,
    steps: &mut Vec<String>,
) -> Result<Option<Report>> {
    match run_trial_evaluation(workspace, harness, deadline, global) {
        Ok((gate, report)) => {
            let granted = Grants::default().resolve(workspace)?;
            let flags = suggest_grant_flags(&gate, &report, &granted, &workspace.root);
            steps.extend(flags.map(|flags| {
                format!("to grant what the checks seem to need: donegate allow {flags}")
            }));
            Ok(Some(report))
        }
        Err(error) => {
            steps.push(error.to_string());
            Ok(None)
        }
    }
}

fn run_trial_evaluation(
    workspace: &Workspace,
    harness: Option<Harness>,
    deadline: TimeLimit,
    global: &Global,
) -> Result<(Gate, Report)> {
    let gate = Draft::load(workspace, None, &[])?.freeze_measurable()?;
    let session = harness.map(|harness| Session::from_harness(harness, None));
    let grants = Grants { session, ..Grants::default() };
    let interrupt = Interrupt::watch()?;
    let request = Request {
        deadline: Some(deadline),
        cancel: interrupt.cancel.clone(),
        ..grants.build_request(workspace, None)?
    };
    let mut live = ProgressDisplay::new(
        gate.criteria().checks.len(),
        (!global.json).then(|| TextFormat::for_stdout(false)),
    );
    let report =
        Evaluator::new(&state_dir()?).evaluate(&gate, &request, &mut |event| live.on_event(event));
    Ok((gate, report))
}

fn uninstall(location: &HookLocation, global: &Global) -> Result<()> {
    let target = location.resolve_target(global)?;
    let changed = target.uninstall()?;
    if global.json {
        return print_json(
            &json!({"version": donegate_core::report::VERSION, "changed": changed, "file": target.file}),
        );
    }
    print(&sanitize_text(&format!(
        "The gate is {} {}\n",
        if changed { "removed from" } else { "not installed in" },
        target.file.display()
    )))
}

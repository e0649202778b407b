//! `donegate init`

use std::fmt::Write;
use std::path::Path;

use donegate_core::report::{Report, Status};
use donegate_core::support::error::{Context, Error, Exit, Result};
use donegate_core::support::output_file::{FileKind, OutputFile};
use donegate_core::support::paths::find_on_path;
use donegate_core::support::state::state_dir;
use donegate_core::support::text::{format_list, sanitize_text};
use donegate_core::support::workspace::{CRITERIA_FILES, Workspace};
use serde::Serialize;
use serde_json::json;

use super::global::Global;
use super::hook::run_trial;
use super::output::{print, print_json, print_stderr};
use super::probe::{self, NO_JAIL};
use super::schema::format_schema;
use crate::agent::hook::{HookStatus, SettingsFile, list_statuses, resolve_deadline};
use crate::authoring::{Proposal, SCHEMA_FILE};
use crate::policy::harness::Harness;

const EXAMPLES: &str = "\
Examples:
  donegate init && donegate check
  donegate init --hooks

It detects Cargo, npm, pnpm, yarn, bun, Deno, Python, Go, Maven, Gradle, Ruby, PHP, CMake, Meson and
Make projects, here and in subdirectories.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Replace a donegate.toml that is already here
    #[arg(long)]
    force: bool,
    /// Also install the hook for each agent on this machine, and run the checks once
    #[arg(long)]
    hooks: bool,
}

#[derive(Default, Serialize)]
struct HookSetup {
    hooks: Vec<HookStatus>,
    /// What a person still has to do.
    steps: Vec<String>,
    report: Option<Report>,
    #[serde(skip)]
    has_error: bool,
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    let workspace = global.discover_workspace()?;
    let existing =
        CRITERIA_FILES.into_iter().rfind(|name| Path::new(name).symlink_metadata().is_ok());
    let (file, proposal) = match existing {
        Some(name) if args.hooks && !args.force => (name, None),
        Some(name) if name != CRITERIA_FILES[0] => {
            return Err(Error::invalid(format!(
                "{name} is already here, and a directory has one criteria file; edit it or remove it"
            )));
        }
        Some(name) if !args.force => {
            return Err(Error::invalid(format!(
                "{name} is already here; edit it, or replace it with --force"
            )));
        }
        _ => (CRITERIA_FILES[0], Some(Proposal::for_workspace(&workspace))),
    };
    let checks = || proposal.iter().flat_map(|proposal| &proposal.checks);
    let has_checks = proposal.is_none() || checks().any(|check| check.disabled_reason.is_none());
    if let Some(proposal) = &proposal {
        write_file(SCHEMA_FILE, &format_schema())?;
        write_file(file, &proposal.to_toml())?;
        print_text(global, &format_proposal(proposal, file))?;
    } else {
        print_text(global, &format!("Using the existing {file}.\n"))?;
    }

    let setup = args.hooks.then(|| set_up_hooks(&workspace, has_checks, global)).transpose()?;
    if global.json {
        let (enabled, disabled): (Vec<_>, Vec<_>) =
            checks().partition(|check| check.disabled_reason.is_none());
        let mut output = setup.as_ref().map_or(json!({}), |setup| json!(setup));
        output["file"] = json!(workspace.start.join(file).to_string_lossy());
        output["checks"] = json!(enabled);
        output["disabled"] = json!(disabled);
        print_json(&output)?;
    } else if !has_checks {
        print(
            "It has no checks: no test command was detected.\nAdd one, then run `donegate check`.\n",
        )?;
    } else if setup.is_none() {
        print("Next, run `donegate check`. To gate your agents, run `donegate init --hooks`.\n")?;
    }
    if !probe::has_jail(&state_dir()?) {
        print_stderr(NO_JAIL);
    }
    if setup.is_some_and(|setup| setup.has_error) {
        return Ok(Exit::Invalid);
    }
    Ok(Exit::Complete)
}

fn write_file(name: &str, text: &str) -> Result<()> {
    OutputFile::new(Path::new(name), FileKind::Criteria)
        .write(|output| output.write_all(text.as_bytes()))
        .or_fault(format_args!("cannot write {name}"))
}

fn print_text(global: &Global, text: &str) -> Result<()> {
    if global.json { Ok(()) } else { print(&sanitize_text(text)) }
}

fn format_proposal(proposal: &Proposal, file: &str) -> String {
    let width = proposal.checks.iter().map(|check| check.id.chars().count()).max().unwrap_or(0);
    let mut text = format!("Wrote {file}, and {SCHEMA_FILE} for editors.\n");
    for check in &proposal.checks {
        let note = check.disabled_reason.map(|reason| format!("  (commented out, as {reason})"));
        let _ = writeln!(text, "  {:<width$}  {}{}", check.id, check.run, note.unwrap_or_default());
    }
    text
}

/// Whether `harness` has a settings directory or a program on `PATH`.
fn is_installed(harness: &Harness) -> bool {
    let program = if *harness == Harness::Cursor { "cursor-agent" } else { harness.name() };
    harness.get_config_directory().is_ok_and(|path| path.is_dir())
        || find_on_path(program).is_some()
}

fn install_hook(harness: Harness, workspace: &Workspace) -> Result<HookStatus> {
    // An existing registration may have the user's own deadline.
    if let Some(status) =
        list_statuses(workspace).into_iter().find(|it| it.harness == harness.name())
    {
        return Ok(status);
    }
    let settings = SettingsFile::new(harness, None)?;
    settings.install(resolve_deadline(harness, None)?)?;
    Ok(settings.get_status(workspace))
}

fn set_up_hooks(workspace: &Workspace, has_checks: bool, global: &Global) -> Result<HookSetup> {
    let mut setup = HookSetup::default();
    let harnesses: Vec<_> = Harness::ALL.into_iter().filter(is_installed).collect();
    if harnesses.is_empty() {
        setup.steps.push("no agent was found: install one, and run this command again".to_owned());
    }
    for &harness in &harnesses {
        match install_hook(harness, workspace) {
            Ok(status) => {
                let file = status.file.display();
                print_text(global, &format!("The gate for {harness} is installed in {file}\n"))?;
                let notes = status.obstacles.iter().map(String::as_str).chain(status.caveat);
                setup.steps.extend(notes.map(|note| format!("{harness}: {note}")));
                setup.hooks.push(status);
            }
            // One harness's invalid settings must not leave the others ungated.
            Err(error) => {
                setup.has_error = true;
                setup.steps.push(format!("{harness} is not gated: {error}"));
            }
        }
    }
    let mut text = String::new();
    if has_checks {
        print_text(global, "Running the checks once, as the hook will:\n")?;
        let gated = setup.hooks.first().and_then(|status| Harness::from_name(status.harness));
        let deadline = resolve_deadline(gated.unwrap_or(Harness::ALL[0]), None)?;
        setup.report = run_trial(workspace, gated, deadline, global, &mut setup.steps)?;
        text.extend(setup.report.as_ref().map(format_failures));
    }
    if !setup.steps.is_empty() {
        text += "What remains:\n";
        text.extend(setup.steps.iter().map(|step| format!("- {step}\n")));
    }
    print_text(global, &text)?;
    Ok(setup)
}

fn format_failures(report: &Report) -> String {
    let failed = report.checks.iter().filter(|check| check.status != Status::Pass);
    let ids: Vec<_> = failed.map(|check| &check.id).collect();
    match (ids.is_empty(), report.owed.is_empty()) {
        (true, true) => "Every check passes.\n".to_owned(),
        (true, false) => format!("Failing already: {}\n", report.owed.join("; ")),
        (false, _) => format!("Failing already: {}\n", format_list(&ids)),
    }
}

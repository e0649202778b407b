//! `donegate doctor`

use std::fmt::Write;

use donegate_core::support::error::{Context, Exit, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::text::{pluralize, sanitize_text};
use donegate_host::{Limits, Tier};
use serde::Serialize;
use serde_json::json;

use super::global::Global;
use super::hook::discover_workspace_or_cwd;
use super::output::{print, print_json};
use super::probe::{self, Probe};
use crate::agent::hook::{HookActivity, HookStatus, list_statuses, load_activity};

const EXAMPLES: &str = "\
Examples:
  donegate doctor
  donegate doctor --apparmor | sudo tee /etc/apparmor.d/donegate";

const NAMESPACES_INSTRUCTIONS: &str = "
To get the namespaces sandbox:
  Ubuntu 24.04 and later   donegate doctor --apparmor | sudo tee /etc/apparmor.d/donegate
                           sudo apparmor_parser -r /etc/apparmor.d/donegate
  Docker                   --security-opt seccomp=unconfined --security-opt apparmor=unconfined \\
                           --security-opt systempaths=unconfined
  other Linux              sysctl user.max_user_namespaces=15000
Where the machine or container is the sandbox already: donegate allow --sandbox none
";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print an AppArmor profile that lets this executable create namespaces
    #[arg(long)]
    apparmor: bool,
}

#[derive(Serialize)]
struct HookReport {
    #[serde(flatten)]
    status: HookStatus,
    #[serde(flatten)]
    activity: HookActivity,
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    if args.apparmor {
        print(&probe::build_apparmor_profile(
            &std::env::current_exe().or_fault("cannot find this executable")?,
        ))?;
        return Ok(Exit::Complete);
    }
    let state = state_dir()?;
    let probes = [Tier::Namespaces, Tier::Landlock].map(|tier| Probe::from_tier(tier, &state));
    let chosen =
        probes.iter().find(|probe| probe.available).map_or(Tier::Wasi, |probe| probe.sandbox);
    let limits = Limits::default().with_defaults();
    let workspace = discover_workspace_or_cwd(global)?;
    let add_activity = |status: HookStatus| HookReport {
        activity: load_activity(&state, &workspace.root, status.harness),
        status,
    };
    let hooks: Vec<_> = list_statuses(&workspace).into_iter().map(add_activity).collect();
    if global.json {
        let state = state.to_string_lossy();
        print_json(
            &json!({"version": 1, "sandbox": chosen, "sandboxes": probes, "limits": limits, "state": state, "hooks": hooks}),
        )?;
        return Ok(Exit::Complete);
    }

    let mut text = match chosen {
        Tier::Wasi => {
            "Only compiled checks and modules can run here, in the wasi sandbox.\n\n".to_owned()
        }
        jail => format!("Native checks run in the {jail} sandbox.\n\n"),
    };
    for probe in &probes {
        let state = match (&probe.reason, probe.overlay) {
            (Some(reason), _) => format!("unavailable: {reason}"),
            (None, true) => "works; the scratch layer is an overlay".into(),
            (None, false) => "works; the scratch layer is a copy".into(),
        };
        let _ = writeln!(text, "{:<12}{state}", probe.sandbox.to_string());
        for restriction in &probe.unenforced {
            let _ = writeln!(text, "{:<12}not enforced: {restriction}", "");
        }
    }
    let _ = writeln!(text, "{:<12}{limits}\n{:<12}{}", "limits", "state", state.display());
    if hooks.is_empty() {
        let _ =
            writeln!(text, "{:<12}none; `donegate hook install HARNESS` gates an agent", "hooks");
    }
    for HookReport { status: hook, activity } in &hooks {
        let state = if hook.active { "active" } else { "NOT active" };
        let _ = writeln!(text, "{:<12}hook {state}: {}", hook.harness, hook.file.display());
        let last_run = activity.last_run.as_deref().unwrap_or("never");
        let _ = writeln!(text, "{:<12}last ran in this workspace: {last_run}", "");
        if let Some(time) = &activity.last_session_without_stop {
            let sessions = pluralize(activity.sessions_without_stop, "session");
            let _ = writeln!(
                text,
                "{:<12}{sessions} started and never sent a stop, most recently at {time}. \
                 If that was a headless run, gate it with `donegate loop`",
                ""
            );
        }
        for note in hook.obstacles.iter().map(String::as_str).chain(hook.caveat) {
            let _ = writeln!(text, "{:<12}{note}", "");
        }
    }
    if chosen != Tier::Namespaces {
        text += NAMESPACES_INSTRUCTIONS;
    }
    print(&sanitize_text(&text))?;
    Ok(Exit::Complete)
}

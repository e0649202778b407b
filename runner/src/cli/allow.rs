//! `donegate allow`

use std::path::PathBuf;

use donegate_core::support::error::{Context, Error, Exit, Result};
use donegate_core::support::state::state_dir;
use donegate_core::support::text::sanitize_text;
use donegate_host::{Capabilities, Limits};

use super::flags::CapabilityFlags;
use super::global::Global;
use super::output::{print, print_json};
use crate::policy::stored_grants::StoredGrants;

const EXAMPLES: &str = "\
Examples:
  donegate allow --allow-port 5432 --allow-read ../shared
  donegate allow
  donegate allow --revoke --allow-port 5432

Without flags, lists the stored grants. An open goal keeps its frozen capabilities until `goal amend`.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Revoke the given flags, or all grants of this workspace if none is given
    #[arg(long)]
    revoke: bool,
    /// List the stored grants of every workspace
    #[arg(long, exclusive = true)]
    all: bool,
    #[command(flatten)]
    capabilities: CapabilityFlags,
}

pub fn run(args: Args, global: &Global) -> Result<Exit> {
    let state = state_dir()?;
    if args.all {
        let all = StoredGrants::load_all(&state)?;
        if global.json {
            print_json(&all)?;
        } else {
            print(&all.iter().map(describe_grants).collect::<String>())?;
        }
        return Ok(Exit::Complete);
    }
    let workspace = global.discover_workspace()?;
    let grants = args.capabilities.load_grants()?;
    if grants.policy.relocates_paths() || grants.flags.relocates_paths() {
        return Err(Error::invalid(
            "--root, --mount and --workspace-path are not remembered; pass them to the command that runs the checks",
        ));
    }
    if grants.session.is_some() || !grants.trust.keys().is_empty() {
        return Err(Error::invalid(
            "--session and --trust are not remembered; pass them to the command that runs the checks",
        ));
    }
    let given = grants.merge_policy_and_flags(&workspace)?;
    let remembered = match (args.revoke, given == Capabilities::default()) {
        (false, true) => StoredGrants::load(&state, &workspace.root)?,
        (true, true) => StoredGrants::update(&state, &workspace.root, |_| Ok(given))?,
        (true, false) => {
            StoredGrants::update(&state, &workspace.root, |old| revoke_capabilities(old, &given))?
        }
        (false, false) => {
            for path in given.allow_read.iter().chain(&given.allow_write) {
                path.metadata().or_invalid(format_args!("cannot grant {}", path.display()))?;
            }
            StoredGrants::update(&state, &workspace.root, |old| Ok(old.merge(&given)))?
        }
    };
    if global.json {
        print_json(&remembered)?;
    } else {
        print(&describe_grants(&remembered))?;
        if let Some(inherited) = StoredGrants::load_inherited(&state, &workspace.root)? {
            print(&format!("This worktree inherits more. {}", describe_grants(&inherited)))?;
        }
    }
    Ok(Exit::Complete)
}

fn revoke_capabilities(
    mut remaining: Capabilities,
    revoked: &Capabilities,
) -> Result<Capabilities> {
    let stored_flags = format_flags(&remaining);
    if let Some(absent) =
        format_flags(revoked).into_iter().find(|flag| !stored_flags.contains(flag))
    {
        return Err(Error::invalid(format!(
            "{absent} is not remembered; `donegate allow` lists what is"
        )));
    }
    remaining.allow_read.retain(|path| !revoked.allow_read.contains(path));
    remaining.allow_write.retain(|path| !revoked.allow_write.contains(path));
    remaining.deny_read.retain(|path| !revoked.deny_read.contains(path));
    remaining.deny_write.retain(|path| !revoked.deny_write.contains(path));
    remaining.allow_port.retain(|port| !revoked.allow_port.contains(port));
    remaining.allow_env.retain(|name| !revoked.allow_env.contains(name));
    remaining.deny_env.retain(|name| !revoked.deny_env.contains(name));
    remaining.allow_net &= !revoked.allow_net;
    remaining.no_native &= !revoked.no_native;
    remaining.read_within.take_if(|_| revoked.read_within.is_some());
    remaining.sandbox.take_if(|_| revoked.sandbox.is_some());
    remaining.scratch.take_if(|_| revoked.scratch.is_some());
    if revoked.limits != Limits::default() {
        remaining.limits = Limits::default();
    }
    Ok(remaining)
}

fn describe_grants(remembered: &StoredGrants) -> String {
    let workspace = remembered.workspace.display();
    let flags = format_flags(&remembered.capabilities);
    let text = if flags.is_empty() {
        format!("Nothing is remembered for {workspace}.\n")
    } else {
        format!("Remembered for {workspace}:\n  {}\n", flags.join("\n  "))
    };
    sanitize_text(&text).into()
}

/// Formats `set` as flags. A setting without a flag uses its name in the policy file.
fn format_flags(set: &Capabilities) -> Vec<String> {
    fn each<T: ToString>(name: &str, values: impl IntoIterator<Item = T>) -> Vec<String> {
        values.into_iter().map(|value| format!("{name} {}", value.to_string())).collect()
    }
    let paths = |name, paths: &[PathBuf]| each(name, paths.iter().map(|path| path.display()));
    let switches = [("--allow-net", set.allow_net), ("--no-native", set.no_native)];
    [
        paths("--allow-read", &set.allow_read),
        paths("--allow-write", &set.allow_write),
        each("--allow-port", &set.allow_port),
        each("--allow-env", &set.allow_env),
        paths("--deny-read", &set.deny_read),
        switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.into()).collect(),
        each("--sandbox", set.sandbox),
        each("--scratch", set.scratch),
        paths("deny_write", &set.deny_write),
        each("deny_env", &set.deny_env),
        paths("read_within", set.read_within.as_deref().unwrap_or_default()),
        each("limits.memory", set.limits.memory),
        each("limits.processes", set.limits.processes),
        each("limits.disk", set.limits.disk),
        each("limits.open_files", set.limits.open_files),
    ]
    .concat()
}

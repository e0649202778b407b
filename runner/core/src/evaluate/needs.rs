//! Compares a check's `needs` with the granted capabilities.

use std::path::{Path, PathBuf};

use donegate_host::{Capabilities, Sandbox, Tier};

use super::request::Request;
use crate::criteria::{RequiredCapability, format_grant_flag};

/// Returns an error message if any of `needs` is not granted. Paths are relative to `start`.
pub(super) fn find_missing_grants(
    needs: &[RequiredCapability],
    request: &Request,
    start: &Path,
    sandbox: &Sandbox,
) -> Option<String> {
    let missing = needs.iter().filter(|need| !is_granted(need, request, start, sandbox));
    let (names, flags): (Vec<_>, Vec<_>) =
        missing.map(|need| (need.to_string(), format_grant_flag(need))).unzip();
    (!names.is_empty()).then(|| {
        format!("needs {}, which is not granted; run with {}", names.join(" and "), flags.join(" "))
    })
}

fn is_granted(
    need: &RequiredCapability,
    request: &Request,
    start: &Path,
    sandbox: &Sandbox,
) -> bool {
    let granted = &request.capabilities;
    match need {
        RequiredCapability::Native => !granted.no_native && granted.sandbox != Some(Tier::Wasi),
        RequiredCapability::Env(name) => {
            granted.allow_env.contains(name) || sandbox.environment().contains_key(name)
        }
        _ if granted.sandbox == Some(Tier::None) => true,
        RequiredCapability::Net => granted.allow_net,
        RequiredCapability::Port(port) => granted.allows_port(*port),
        RequiredCapability::Read(path) => sandbox.can_read(&resolve_grant_path(path, start)),
        RequiredCapability::Write(path) => {
            let path = resolve_grant_path(path, start);
            let is_under_any = |roots: &[PathBuf]| roots.iter().any(|root| path.starts_with(root));
            is_under_any(&granted.allow_write)
                && !is_under_any(&granted.deny_write)
                && sandbox.can_read(&path)
        }
    }
}

/// Resolves `path` against `start` in the same way as the path of a grant.
fn resolve_grant_path(path: &Path, start: &Path) -> PathBuf {
    let mut requested =
        Capabilities { allow_read: vec![path.to_owned()], ..Capabilities::default() };
    requested.resolve_paths(start);
    requested.allow_read.remove(0)
}

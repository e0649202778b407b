//! Selects the criteria's `cache` directories and the tools' caches that an evaluation may use.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_fs::normalize;
use donegate_host::SandboxSpec;
use donegate_tree::{Repository, TreeError};

use super::request::Request;
use crate::criteria::Check;
use crate::gate::Gate;
use crate::report::{Report, Verdict};
use crate::support::time_limit::TimeLimit;

/// Sets the cache fields of `spec`. A directory with a tracked file is excluded, because
/// a cached copy would hide later edits. Returning an error instead would let `git add` turn a
/// failure into `Verdict::Error`.
pub(super) fn configure_cache(gate: &Gate, request: &Request, spec: SandboxSpec) -> SandboxSpec {
    let requested = &gate.criteria().cache;
    // A confirmation would repeat the checks' side effects.
    let cannot_confirm = request.is_proof && request.capabilities.has_side_effects();
    // Tools' caches alone do not save the time of a confirmation.
    let is_unprofitable = request.is_proof && requested.is_empty();
    if request.fresh || request.is_rollout || cannot_confirm || is_unprofitable {
        return spec;
    }
    let checks = &gate.criteria().checks;
    let commands: Vec<_> = checks.iter().map(Check::command).collect();
    let spec = SandboxSpec {
        retains_go_cache: may_run_go(gate, request, &commands),
        tool_cache_key: Some(commands.join("\0")),
        list_tracked_files: Some(|root| list_tracked_files(root).ok()),
        ..spec
    };
    if requested.is_empty() {
        return spec;
    }
    let Ok(tracked_files) = list_tracked_files(&request.workspace) else {
        return spec;
    };
    let cache = requested
        .iter()
        .map(|directory| normalize(&Path::new("/").join(gate.start()).join(directory)))
        .map(|directory| directory.components().skip(1).collect::<PathBuf>())
        .filter(|directory| !tracked_files.iter().any(|file| file.starts_with(directory)))
        .collect();
    SandboxSpec { cache, ..spec }
}

/// Retaining Go's cache costs a mount, which other projects should not pay for.
fn may_run_go(gate: &Gate, request: &Request, commands: &[String]) -> bool {
    let start_directory = request.workspace.join(gate.start());
    commands.iter().flat_map(|command| command.split_whitespace()).any(|word| word == "go")
        || ["go.mod", "go.work"].iter().any(|name| start_directory.join(name).exists())
}

/// Returns the request that repeats `request` without the cache, if `report` would otherwise be a
/// proof that depends on it.
pub(super) fn create_confirmation_request(
    request: &Request,
    report: &Report,
    elapsed: Duration,
) -> Option<Request> {
    (request.is_proof && report.used_cache && report.verdict == Verdict::Complete).then(|| {
        Request {
            fresh: true,
            deadline: request.deadline.map(|limit| TimeLimit(limit.0.saturating_sub(elapsed))),
            ..request.clone()
        }
    })
}

fn list_tracked_files(root: &Path) -> Result<Vec<PathBuf>, TreeError> {
    let Some(repository) = Repository::open(root)? else {
        return Ok(Vec::new());
    };
    let tracked = repository.read_tracked_paths(b"")?;
    Ok(tracked.list().into_iter().map(|path| OsStr::from_bytes(path).into()).collect())
}

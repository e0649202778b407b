//! Runs checks on the base's files, or on a mix of the base's and the workspace's.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use donegate_fs::{StateDirectory, Subdirectory};
use donegate_host::Inject;
use serde_json::json;

use super::Evaluator;
use super::request::Request;
use crate::gate::Gate;
use crate::report::{Baseline, CheckReport, Status};
use crate::rules::base::ChangeSet;
use crate::support::digest::Digest;
use crate::support::error::Result;

/// Which files and checks a run on the base has. The default is every file and every check.
#[derive(Clone, Copy, Default)]
pub struct BaseRun<'a> {
    /// Selects the workspace-relative paths that are as the base has them. Other paths, and the
    /// files that git ignores, are as the workspace has them.
    pub is_from_base: Option<&'a dyn Fn(&Path) -> bool>,
    /// The ids of the checks to run.
    pub check_ids: Option<&'a [String]>,
    /// Applied after the base's files, and before the criteria's `inject`.
    pub inject: &'a [Inject],
}

impl Evaluator {
    /// Compares the workspace of `request` with its base.
    #[doc(hidden)]
    pub fn load_changes(&self, request: &Request) -> Result<ChangeSet> {
        request.load_changes(&self.state_directory)
    }

    /// Runs the checks of `gate` as `run` selects, unless the result is cached. `request.deadline`
    /// counts from this call. The result omits each check that did not exit or that the sandbox
    /// probably made fail, since that says nothing about the base.
    #[doc(hidden)]
    pub fn run_base(
        &mut self,
        gate: &Gate,
        request: &Request,
        changes: &ChangeSet,
        run: BaseRun,
    ) -> Result<Vec<CheckReport>> {
        let subset = run.check_ids.map(|ids| gate.select_checks(ids));
        let gate = subset.as_ref().unwrap_or(gate);
        let state = StateDirectory::new(&self.state_directory);
        let key = format_cache_key(gate, request, changes, run);
        let cache_path = state.get_entry_path(Subdirectory::BaseRuns, key);
        if !request.fresh
            && let Ok(cached) = fs::read(&cache_path)
            && let Ok(reports) = serde_json::from_slice(&cached)
        {
            return Ok(reports);
        }

        let mut overlay = changes.build_overlay(run.is_from_base.unwrap_or(&|_| true))?;
        overlay.extend_from_slice(run.inject);
        let mut base_request = Request {
            base_overlay: Some(overlay),
            baseline: Baseline::new(),
            fail_fast: false,
            // What the base builds must not reach the workspace or its `cache` directories.
            fresh: true,
            submission: None,
            ..request.clone()
        };
        let workspace = &request.workspace;
        let capabilities = &mut base_request.capabilities;
        let overlaps =
            |path: &mut PathBuf| path.starts_with(workspace) || workspace.starts_with(path);
        capabilities.allow_read.extend(capabilities.allow_write.extract_if(.., overlaps));
        let mut reports = self.evaluate(gate, &base_request, &mut |_| {}).checks;

        let has_exited = |report: &CheckReport| {
            matches!(report.status, Status::Pass | Status::Fail) && report.exit_code.is_some()
        };
        // A concurrent edit of a file that is not in the overlay was visible to the checks.
        let is_cacheable = !request.fresh
            // The key does not cover their content.
            && request.capabilities.list_mount_sources().next().is_none()
            && reports.iter().all(has_exited)
            && self
                .load_changes(request)
                .is_ok_and(|after| after.tree.list_changes_since(&changes.tree).is_empty());
        reports.retain(|report| has_exited(report) && report.get_certain_denial().is_none());
        if is_cacheable {
            // A failed write only repeats the run.
            let state = StateDirectory::new(&self.state_directory);
            let _ = state
                .write_file(&cache_path, |file| file.write_all(&serde_json::to_vec(&reports)?));
            state.evict_oldest(Subdirectory::BaseRuns);
        }
        Ok(reports)
    }
}

/// Covers every input except the ignored files, so the key is the same for each later change that
/// the run replaces entirely.
fn format_cache_key(gate: &Gate, request: &Request, changes: &ChangeSet, run: BaseRun) -> String {
    let from_workspace: Vec<_> = (changes.changes.iter().map(|change| &change.path))
        .filter(|path| run.is_from_base.is_some_and(|is_from_base| !is_from_base(path)))
        .map(|path| (path, changes.get_file_kind(path).zip(changes.get_changed_digest(path))))
        .collect();
    let injected: Vec<_> = (run.inject.iter())
        .map(|inject| {
            let files = inject.files.iter().map(|file| {
                (&file.path, file.executable, file.is_symlink, Digest::from_content(&file.bytes).0)
            });
            (&inject.path, files.collect::<Vec<_>>())
        })
        .collect();
    let Request { workspace, capabilities, timeout, is_rollout, .. } = request;
    let variables: Vec<_> = capabilities.allow_env.iter().map(std::env::var_os).collect();
    let inputs =
        (workspace, capabilities, variables, timeout, is_rollout, from_workspace, injected);
    format!("{} {} {} {inputs:?}", env!("CARGO_PKG_VERSION"), changes.get_base_id(), json!(gate))
}

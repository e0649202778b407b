//! Binds an evaluation to one tree. The scratch layer is not a snapshot: concurrent edits are
//! visible through it, so a verdict is valid only if the tree did not change.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use donegate_host::{Capabilities, Tier};
use donegate_tree::{Change, ChangeKind, Tree, TreeError};

use super::Evaluator;
use super::request::Request;
use crate::gate::Gate;
use crate::report::{Event, Provenance, Report, Verdict, Violation, ViolationCode};
use crate::rules::protect::{ProtectedPathFilter, ProtectionSnapshot, compares_with_base};
use crate::support::text::format_list;
use crate::support::time_limit::TimeLimit;

/// A report, with the tree that it applies to.
#[derive(Clone, Debug)]
pub struct SnapshotEvaluation {
    /// The result of the last run.
    pub report: Report,
    /// The digest of the tree. `None` if the criteria do not read the workspace, or if the tree
    /// changed.
    pub tree: Option<String>,
    /// The concurrent changes during the last run. If there are any, the verdict is not `complete`.
    pub concurrent_changes: Vec<Change>,
}

impl From<Report> for SnapshotEvaluation {
    fn from(report: Report) -> Self {
        Self { report, tree: None, concurrent_changes: Vec::new() }
    }
}

/// Scans `workspace`, including the ignored files that `gate` names.
pub fn scan_workspace(gate: &Gate, workspace: &Path, state: &Path) -> Result<Tree, TreeError> {
    scan_tree(gate, workspace, state, &ProtectedPathFilter::new(gate, workspace, None), None)
}

/// Like [`scan_workspace`], with the files in `protection`. Also returns whether the tree is valid as
/// `Request::tree`, which saves a scan.
pub fn scan_protected_workspace(
    gate: &Gate,
    protection: &ProtectionSnapshot,
    workspace: &Path,
    state: &Path,
) -> Result<(Tree, bool), TreeError> {
    let filter = ProtectedPathFilter::new(gate, workspace, Some(protection));
    Ok((scan_tree(gate, workspace, state, &filter, None)?, filter.covers_goal()))
}

fn scan_tree(
    gate: &Gate,
    workspace: &Path,
    state: &Path,
    filter: &ProtectedPathFilter,
    previous: Option<&Tree>,
) -> Result<Tree, TreeError> {
    let to_relative = |output| {
        gate.start().join(output).components().filter(|part| *part != Component::CurDir).collect()
    };
    let outputs: Vec<PathBuf> = gate.criteria().outputs.iter().map(to_relative).collect();
    match previous {
        Some(previous) => previous.rescan(workspace, state, &[&outputs, filter]),
        None => Tree::scan(workspace, state, &[&outputs, filter]),
    }
}

impl Evaluator {
    /// Calls [`Evaluator::evaluate`] between two scans of the tree. If the tree changed, the checks
    /// run again, and a second change is a violation. The tree of a `complete` verdict is stored.
    pub fn evaluate_snapshot(
        &mut self,
        gate: &Gate,
        request: &Request,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> SnapshotEvaluation {
        self.evaluate_snapshot_after(None, gate, request, on_event)
    }

    /// Like [`Evaluator::evaluate_snapshot`], but `prerequisite` must pass first, between the same
    /// two scans. Its capabilities must include those of `request`.
    #[doc(hidden)]
    pub fn evaluate_snapshot_after(
        &mut self,
        prerequisite: Option<(&Gate, &Request)>,
        gate: &Gate,
        request: &Request,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> SnapshotEvaluation {
        let reads_workspace = |gate: &Gate| gate.criteria().reads_workspace();
        if !reads_workspace(gate) && !prerequisite.is_some_and(|(gate, _)| reads_workspace(gate)) {
            return self.evaluate_after(prerequisite, gate, request, on_event).into();
        }
        let widest_request = prerequisite.map_or(request, |(_, request)| request);
        let started = Instant::now();
        let filter =
            ProtectedPathFilter::new(gate, &request.workspace, request.protection.as_deref());
        let scan = || {
            scan_tree(gate, &request.workspace, &self.state_directory, &filter, None).map(Arc::new)
        };
        let mut tree = request.tree.clone().map_or_else(scan, Ok);
        let mut request = request.clone();
        let deadline = request.deadline;
        let mut may_repeat = true;
        loop {
            // A granted write of `prerequisite` would make the scan stale.
            let is_reusable = filter.covers_goal() && prerequisite.is_none();
            request.tree = tree.as_ref().ok().filter(|_| is_reusable).cloned();
            let mut evaluation = SnapshotEvaluation::from(self.evaluate_after(
                prerequisite,
                gate,
                &request,
                on_event,
            ));
            let trees = tree.and_then(|before| {
                let after = if before.is_unchanged(&request.workspace) {
                    Arc::clone(&before)
                } else {
                    scan_tree(
                        gate,
                        &request.workspace,
                        &self.state_directory,
                        &filter,
                        Some(&before),
                    )?
                    .into()
                };
                Ok((after, before))
            });
            let (after, before) = match trees {
                Ok(trees) => trees,
                Err(error) => {
                    evaluation.report.add_violation(Violation::new(
                        ViolationCode::WorkspaceError,
                        "tree",
                        error,
                    ));
                    return evaluation;
                }
            };
            if !Arc::ptr_eq(&before, &after) {
                evaluation.concurrent_changes = after.list_writes_since(&before);
            }
            evaluation
                .concurrent_changes
                .retain(|change| !is_granted_write(change, [&before, &after], widest_request));
            if evaluation.concurrent_changes.is_empty() {
                let has_base =
                    request.protection.is_none() && compares_with_base(gate, &request.base);
                evaluation.report.circumstances = Some(Provenance {
                    at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
                    commit: donegate_tree::read_head_commit(&request.workspace),
                    base: has_base.then(|| request.base.to_string()),
                    allowed_changes: request.allowed_changes,
                    capabilities: request.capabilities,
                });
                let stored_digest = (evaluation.report.verdict == Verdict::Complete)
                    .then(|| after.store(&self.state_directory));
                evaluation.tree = Some(
                    stored_digest.and_then(Result::ok).unwrap_or_else(|| after.compute_digest()),
                );
                return evaluation;
            }
            request.deadline =
                deadline.map(|limit| TimeLimit(limit.0.saturating_sub(started.elapsed())));
            let must_stop = request.cancel.is_cancelled()
                || request.deadline.is_some_and(|remaining| remaining.0.is_zero());
            if !may_repeat || must_stop {
                let files = format_list(&evaluation.concurrent_changes);
                let remedy = "stop the process that writes these files, or add them to .gitignore";
                evaluation.report.add_violation(Violation::new(
                    ViolationCode::TreeChanged,
                    "tree",
                    format_args!("it changed while the checks ran: {files}; {remedy}"),
                ));
                return evaluation;
            }
            on_event(Event::Repeating(&format!(
                "the tree changed: {}",
                format_list(&evaluation.concurrent_changes)
            )));
            tree = Ok(after);
            may_repeat = false;
        }
    }

    /// Evaluates `prerequisite` and, if it passes, `gate`. The report has the checks of both.
    fn evaluate_after(
        &mut self,
        prerequisite: Option<(&Gate, &Request)>,
        gate: &Gate,
        request: &Request,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Report {
        let Some((first_gate, first_request)) = prerequisite else {
            return self.evaluate(gate, request, on_event);
        };
        let first_request = Request { deadline: request.deadline, ..first_request.clone() };
        let first = self.evaluate(first_gate, &first_request, on_event);
        if first.verdict != Verdict::Complete {
            return first;
        }
        let mut report = self.evaluate(gate, request, on_event);
        report.verified |= first.verified;
        report.used_cache |= first.used_cache;
        report.checks.splice(..0, first.checks);
        report.warnings.splice(..0, first.warnings);
        report
    }
}

/// Returns whether `change` is attributed to a check with write access. Untracked files may change
/// under a path in `allow_write`. If the whole workspace is writable, the writer is unknown, so
/// only a write that preserves the content is accepted.
fn is_granted_write(change: &Change, trees: [&Tree; 2], request: &Request) -> bool {
    let Capabilities { allow_write, sandbox, .. } = &request.capabilities;
    let path = request.workspace.join(&change.path);
    let is_tracked =
        || trees.iter().any(|tree| tree.get(&change.path).is_some_and(|entry| entry.tracked));
    let is_covered_by = |granted: &PathBuf| {
        path.starts_with(granted)
            && (change.kind == ChangeKind::Touched
                || (!request.workspace.starts_with(granted) && !is_tracked()))
    };
    (*sandbox == Some(Tier::None) && change.kind == ChangeKind::Touched)
        || allow_write.iter().any(is_covered_by)
}

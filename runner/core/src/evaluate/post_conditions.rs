//! The rules that read the sandbox after a run: test reports, and changes in the scratch layer.

use std::path::{Path, PathBuf};

use donegate_host::{Outcome, Sandbox};

use super::execute::CheckSpec;
use crate::criteria::Check;
use crate::report::{CheckReport, Status, Warning};
use crate::rules::protect::ScratchWriteGuard;
use crate::rules::test_results::{
    self, DefaultReports, InstalledReporters, ReportFiles, TestOutputParser, TestRunSummary,
};
use crate::support::error::{Cause, Result};
use crate::support::text::format_list;

/// The inputs of [`apply_test_rules`].
pub(super) struct TestInputs<'a> {
    pub output: TestOutputParser,
    pub reporters: Option<InstalledReporters>,
    pub job: &'a Outcome,
    pub workspace: &'a Path,
    /// The state of the check's `tests.report` files before the run.
    pub report_files: Option<Result<ReportFiles<'a>>>,
    pub default_reports: DefaultReports,
}

/// Updates the status and `tests` of `report`. Returns the report files that were removed before
/// the run or written by it.
pub(super) fn apply_test_rules(
    spec: &CheckSpec,
    report: &mut CheckReport,
    inputs: TestInputs,
    warnings: &mut Vec<Warning>,
    sandbox: &mut Sandbox,
) -> Vec<PathBuf> {
    let (Some(exit_code), Status::Pass | Status::Fail) = (report.exit_code, report.status) else {
        return Vec::new();
    };
    let expects_success = spec.check.expect_exit == 0;
    let recorded = inputs.reporters.map(|reporters| reporters.read_runs()).transpose();
    if let Err(error) = &recorded {
        report.fail(format!("cannot read the results that its test runners recorded: {error}"));
    }
    let mut recorded = recorded.ok().flatten().unwrap_or_default();
    let mut report_paths = Vec::new();
    if let Err(error) =
        inputs.default_reports.read_runs(&inputs.output, &mut recorded, &mut report_paths, sandbox)
    {
        report.fail(error.to_string());
    }
    let mut summary = TestRunSummary::from_output(
        spec.check.tests.as_ref(),
        &spec.prepared.command,
        inputs.output,
        recorded,
    );
    let read_result = inputs.report_files.map(|files| {
        let files = files?;
        report_paths.clone_from(&files.cleared);
        let new_paths = files.list_new_reports(sandbox)?;
        report_paths.extend_from_slice(&new_paths);
        summary.read_reports(&files, &new_paths, sandbox)
    });
    match read_result {
        Some(Err(error)) if error.get_cause() == Cause::Workspace => report.fail(error.to_string()),
        Some(Err(error)) if report.status == Status::Pass => {
            report.status = Status::Error;
            report.reason = Some(error.to_string());
        }
        _ if expects_success && summary.has_only_known_failures(exit_code) => {
            report.status = Status::Pass;
            report.reason = None;
        }
        _ => {}
    }
    report.tests = summary.to_results();
    if let Some(reason) = summary.find_violation(expects_success) {
        report.fail(reason);
    }
    if report.status == Status::Pass && expects_success {
        warnings.extend(test_results::find_uncounted_warning(spec.check, &summary));
        warnings.extend(test_results::find_withheld_variable_warning(
            spec.check,
            &summary,
            inputs.job,
            inputs.workspace,
            sandbox,
        ));
    }
    report_paths
}

/// Returns a failure reason if `check` changed a guarded file other than `report_paths`.
pub(super) fn find_scratch_change(
    scratch: &mut ScratchWriteGuard,
    check: &Check,
    report_paths: &[PathBuf],
    sandbox: &mut Sandbox,
) -> Option<String> {
    match scratch.list_guarded_changes(check, report_paths, sandbox) {
        Ok(changes) if changes.is_empty() => None,
        Ok(changes) => Some(format!(
            "it changed {}, which is discarded with the scratch layer; apply the change to the workspace, or list it in may_change or, if it is untracked and generated, in .gitignore",
            format_list(&changes)
        )),
        Err(error) => Some(format!("cannot list its changes in the scratch layer: {error}")),
    }
}

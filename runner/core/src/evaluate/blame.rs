//! Compares an evaluation with its base, and runs the base only if the comparison needs it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::request::Request;
use super::{BaseRun, Evaluator};
use crate::criteria::Check;
use crate::gate::Gate;
use crate::report::{
    CheckReport, Report, Status, TestResults, Verdict, Violation, ViolationCode, Warning,
};
use crate::rules::base::{Base, ChangeSet};
use crate::rules::blame::{self, TestEdits, TestRemovals};
use crate::rules::test_results::TestNamePatterns;
use crate::support::error::Error;
use crate::support::text::format_list;
use crate::support::time_limit::TimeLimit;

impl Evaluator {
    /// Sorts the failures of `report` by their results on the base, and adds a violation for each
    /// check that lost tests. `start_time` is when `request.deadline` began.
    pub(super) fn compare_with_base(
        &mut self,
        gate: &Gate,
        request: &Request,
        start_time: Instant,
        mut report: Report,
    ) -> Report {
        let has_base = request.base.is_explicit() || !request.baseline.is_empty();
        // No result on the base can raise a rollout's score.
        let is_decided = request.is_rollout && !report.has_credit();
        if !has_base || is_decided || request.base_overlay.is_some() {
            return report;
        }
        let mut comparer = BaseComparer {
            evaluator: self,
            gate,
            request,
            start_time,
            current: report.checks.clone(),
            change: None,
            load_error: None,
            runs: Default::default(),
        };
        for index in 0..report.checks.len() {
            if is_comparable(&report.checks[index])
                && (!request.is_rollout || report.checks[index].status == Status::Pass)
                && let Some(violation) = comparer.compare_check(index, &mut report.checks[index])
            {
                report.add_violation(violation);
            }
        }
        if let Some(error) = comparer.load_error {
            let subject = format!("base {}", request.base);
            if request.turn_start_checks.is_none()
                && (request.is_rollout || report.verdict == Verdict::Complete)
            {
                report.add_violation(Violation::from_error(subject, &error));
            } else {
                report.warnings.push(Warning::new("base_not_compared", subject, error));
            }
        }
        report
    }
}

/// Which files of a run are the base's.
#[derive(Clone, Copy, PartialEq)]
enum BaseFiles {
    All,
    /// The same as `All`, in a run that is neither read from the cache nor stored.
    AllUncached,
    Tests,
}

/// Loads the change and runs the base on first use.
struct BaseComparer<'a> {
    evaluator: &'a mut Evaluator,
    gate: &'a Gate,
    request: &'a Request,
    start_time: Instant,
    current: Vec<CheckReport>,
    change: Option<(ChangeSet, TestEdits)>,
    load_error: Option<Error>,
    /// Indexed by [`BaseFiles`].
    runs: [Option<Vec<CheckReport>>; 3],
}

impl BaseComparer<'_> {
    fn compare_check(&mut self, index: usize, check: &mut CheckReport) -> Option<Violation> {
        let request = self.request;
        let is_turn = request.turn_start_checks.is_some();
        let has_failed = check.status == Status::Fail;
        let stored = request.baseline.get(&check.id);
        let mut earlier = request.turn_start_checks.iter().flatten();
        let mut base =
            earlier.find(|it| (&it.id, &it.command) == (&check.id, &check.command)).cloned();
        if base.is_none() && stored.is_none() {
            let needs_base = match &check.tests {
                None if has_failed => is_turn || !blame::list_diagnostics(check).is_empty(),
                None => false,
                // Code under test can skip a test in ways that no edit shows.
                Some(tests) if has_failed || !is_turn && tests.counts.skipped > 0 => true,
                Some(_) => self.load_change().is_some_and(|(_, edits)| edits.may_remove_tests),
            };
            if !needs_base {
                return None;
            }
            base = self.run_check(index, BaseFiles::All);
        }
        let base_tests = stored.or(base.as_ref().and_then(|base| base.tests.as_ref()));
        if let Some((tests, base_tests)) = check.tests.as_mut().zip(base_tests) {
            blame::compare_tests(tests, base_tests);
        }
        if let Some(base) = &base {
            blame::compare_failures(check, base);
        }
        if check.tests.is_none() && (has_failed || base_tests.is_none()) {
            return None;
        }

        let current = check.tests.clone().unwrap_or_default();
        let removals = TestRemovals::new(base_tests, &current);
        if removals.is_empty() {
            return None;
        }
        let no_edits = TestEdits::default();
        let edits = self.load_change().map_or(&no_edits, |(_, edits)| edits);
        if has_failed && !edits.may_remove_tests {
            // The run ended before these tests, which is a failure and not a removal.
            if check.preexisting {
                let mut vanished = removals.list_vanished_passes().to_vec();
                self.drop_varying_names(&mut vanished, index, base_tests, &current);
                check.preexisting = vanished.is_empty();
            }
            return None;
        }
        if !removals.needs_mixed_run(edits) {
            return None;
        }
        let mixed = self.run_check(index, BaseFiles::Tests).and_then(|mixed| mixed.tests);
        let mixed = mixed.unwrap_or_default();
        let edits = self.change.as_ref().map_or(&no_edits, |(_, edits)| edits);
        let mut removed = removals.list_removed(edits, &mixed);
        drop_accepted(&mut removed, &self.gate.criteria().checks[index], stored);
        drop_allowed(&mut removed, &request.allowed_changes, &edits.edited_paths);
        self.drop_varying_names(&mut removed, index, base_tests, &mixed);
        if removed.is_empty() {
            return None;
        }
        let message = format!(
            "removed or skipped tests do not pass on the new code: {}{}",
            format_list(&removed),
            get_remedy(request)
        );
        check.tests.get_or_insert_default().comparison.removed = removed;
        Some(Violation::new(
            ViolationCode::TestsRemoved,
            format_args!("check {}", check.id),
            message,
        ))
    }

    /// Drops the `names` that differ in each run, as with an object's id or a timestamp, if their
    /// tests pass in `later`.
    fn drop_varying_names(
        &mut self,
        names: &mut Vec<String>,
        index: usize,
        base: Option<&TestResults>,
        later: &TestResults,
    ) {
        if let Some(base) = base
            && !names.is_empty()
            && !blame::list_unmatched_passes(later, base).is_empty()
            && let Some(repeated) =
                self.run_check(index, BaseFiles::AllUncached).and_then(|report| report.tests)
        {
            let varying =
                HashSet::<_>::from_iter(blame::list_varying_names(base, &repeated, later));
            names.retain(|name| !varying.contains(name));
        }
    }

    /// Returns `None` if there is no base, or it cannot be read.
    fn load_change(&mut self) -> Option<&(ChangeSet, TestEdits)> {
        if self.change.is_none() && self.load_error.is_none() && self.request.base.is_explicit() {
            match self.evaluator.load_changes(self.request) {
                Ok(changes) => {
                    let results: Vec<_> = self.current.iter().flat_map(|it| &it.tests).collect();
                    let edits = TestEdits::from_changes(&changes, &results);
                    self.change = Some((changes, edits));
                }
                Err(error) => self.load_error = Some(error),
            }
        }
        self.change.as_ref()
    }

    /// The result of the check at `index` with the base's `files`, if it is conclusive.
    fn run_check(&mut self, index: usize, files: BaseFiles) -> Option<CheckReport> {
        self.load_change();
        let current = &self.current[index];
        let Some((changes, edits)) = &self.change else {
            return (files == BaseFiles::Tests).then(|| current.clone());
        };
        let has_same_tests = edits.test_files.is_empty() && edits.inline_tests.is_empty();
        if changes.changes.is_empty() || files == BaseFiles::Tests && has_same_tests {
            return Some(current.clone());
        }
        let reports = self.runs[files as usize].get_or_insert_with(|| {
            // A check can depend on what an earlier one builds.
            let needs_run = |check: &CheckReport| {
                is_comparable(check) && (check.status == Status::Fail || check.tests.is_some())
            };
            let indexes = (0..self.current.len()).filter(|&it| needs_run(&self.current[it]));
            let ids = self.gate.list_ids_with_dependencies(indexes.chain([index]).collect());
            let is_test_file = |path: &Path| edits.test_files.contains(path);
            let mut run = BaseRun { check_ids: Some(&ids), ..BaseRun::default() };
            if files == BaseFiles::Tests {
                run.is_from_base = Some(&is_test_file);
                run.inject = &edits.inline_tests;
            }
            let mut request = subtract_elapsed(self.request, self.start_time);
            request.fresh |= files == BaseFiles::AllUncached;
            // A base that cannot be run has no results, and so excuses nothing.
            self.evaluator.run_base(self.gate, &request, changes, run).unwrap_or_default()
        });
        reports.iter().find(|report| report.id == current.id).cloned()
    }
}

fn is_comparable(check: &CheckReport) -> bool {
    check.required && matches!(check.status, Status::Pass | Status::Fail)
}

pub(super) fn subtract_elapsed(request: &Request, start_time: Instant) -> Request {
    let deadline = request.deadline.map(|it| TimeLimit(it.0.saturating_sub(start_time.elapsed())));
    Request { deadline, ..request.clone() }
}

/// Drops the tests that `may_vanish` lists, or that were already removed when `baseline` was taken.
fn drop_accepted(removed: &mut Vec<String>, check: &Check, baseline: Option<&TestResults>) {
    let allowed = TestNamePatterns::new(check.tests.as_ref().map_or(&[], |it| &it.may_vanish));
    let accepted = baseline.map_or(&[][..], |tests| &tests.comparison.removed);
    removed.retain(|name| !allowed.is_match(name) && !accepted.contains(name));
}

/// Drops the tests of the files that `--allow-change` names. Some test names have no file, so all
/// are dropped if every edited test file is allowed.
fn drop_allowed(removed: &mut Vec<String>, allowed_paths: &[PathBuf], edited_paths: &[PathBuf]) {
    let is_allowed = |path: &Path| allowed_paths.iter().any(|allowed| path.starts_with(allowed));
    if !edited_paths.is_empty() && edited_paths.iter().all(|path| is_allowed(path)) {
        removed.clear();
    }
    removed
        .retain(|name| !name.split_once("::").is_some_and(|(file, _)| is_allowed(Path::new(file))));
}

/// A goal's criteria are frozen, so `may_vanish` is no remedy for it. The hook advises on a turn.
fn get_remedy(request: &Request) -> &'static str {
    match request.base {
        _ if request.turn_start_checks.is_some() => "",
        _ if request.is_rollout => "; restore them and make them pass",
        Base::Revision(_) | Base::Directory(_) => {
            "; restore them and make them pass, or ask a maintainer to pass --allow-change with their files"
        }
        _ => {
            "; restore them and make them pass, or ask the user to run `donegate goal amend --baseline`"
        }
    }
}

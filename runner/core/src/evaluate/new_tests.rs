//! `tests.new_must_fail`: the change's tests must fail on the base's code.

use std::collections::HashSet;
use std::path::Path;
use std::time::Instant;

use super::canary::PassedCheck;
use super::{BaseRun, Evaluator, Request};
use crate::gate::Gate;
use crate::report::{CheckReport, Report, Status, Violation, ViolationCode};
use crate::rules::blame::TestEdits;
use crate::support::error::Result;

impl Evaluator {
    /// Adds a violation for each passed check whose `tests.new_must_fail` is not met.
    pub(super) fn apply_new_must_fail(
        &mut self,
        gate: &Gate,
        request: &Request,
        start_time: Instant,
        report: &mut Report,
    ) {
        for (index, check) in gate.criteria().checks.iter().enumerate() {
            if request.base_overlay.is_some()
                || !check.tests.as_ref().is_some_and(|rules| rules.new_must_fail)
                || !check.is_required()
                || report.checks[index].status != Status::Pass
            {
                continue;
            }
            let subject = format!("check {}", check.id);
            let result = self.load_changes(request).and_then(|changes| {
                let passed = PassedCheck { gate, request, changes: &changes, index, start_time };
                self.find_unproven_reason(passed, &report.checks[index])
            });
            match result {
                Ok(None) => {}
                Ok(Some(reason)) => report.add_violation(Violation::new(
                    ViolationCode::NewTestsPassed,
                    subject,
                    format_args!("tests.new_must_fail is set, but {reason}"),
                )),
                Err(error) => report.add_violation(Violation::from_error(
                    format_args!("{subject}: tests.new_must_fail"),
                    &error,
                )),
            }
        }
    }

    fn find_unproven_reason(
        &mut self,
        check: PassedCheck,
        current: &CheckReport,
    ) -> Result<Option<&'static str>> {
        let changes = check.changes;
        let results = Vec::from_iter(&current.tests);
        let test_files = TestEdits::from_changes(changes, &results).test_files;
        if !test_files.iter().any(|path| changes.get_file_kind(path).is_some()) {
            return Ok(Some(
                "the change adds or edits no test file; add a test that fails without the change, \
                 in a test directory or a file that is named as a test",
            ));
        }
        let check_ids = check.list_check_ids();
        let mut run_check = |is_from_base: Option<&dyn Fn(&Path) -> bool>| -> Result<_> {
            let run = BaseRun { is_from_base, check_ids: Some(&check_ids), ..BaseRun::default() };
            let reports = self.run_base(check.gate, &check.create_request(), changes, run)?;
            Ok(reports.into_iter().find(|report| report.id == current.id))
        };
        let Some(mixed) = run_check(Some(&|path| !test_files.contains(path)))? else {
            return Ok(Some(
                "the check timed out, crashed or was denied access on the base's code; \
                 make the new test fail there with an assertion",
            ));
        };
        if mixed.exit_code == current.exit_code && mixed.status == Status::Pass {
            return Ok(Some(
                "every test passes on the base's code; add a test that fails without the change",
            ));
        }
        let Some(base) = run_check(None)? else {
            return Ok(Some("the check timed out, crashed or was denied access on the base"));
        };
        Ok((!has_new_failure(&mixed, &base, current)).then_some(
            "no test fails on the base's code except those that already failed there; add a test \
             that fails without the change, in a new file if its file does not load on the base",
        ))
    }
}

/// Whether `mixed`, the new tests on the old code, has a failure that neither other run has.
fn has_new_failure(mixed: &CheckReport, base: &CheckReport, current: &CheckReport) -> bool {
    fn list_failing(report: &CheckReport) -> &[String] {
        report.tests.as_ref().map_or(&[], |tests| &tests.failing)
    }
    let count_failed = |report: &CheckReport| report.tests.as_ref().map(|it| it.counts.failed);
    if !list_failing(mixed).is_empty() {
        let known: HashSet<_> = list_failing(base).iter().chain(list_failing(current)).collect();
        return list_failing(mixed).iter().any(|name| !known.contains(name));
    }
    // With no names, a count is compared. With no failed test either, the tests did not build.
    let has_run_no_test = mixed.tests.as_ref().is_none_or(|tests| tests.counts.passed == 0);
    count_failed(mixed).unwrap_or(0) > count_failed(base).unwrap_or(0)
        || has_run_no_test && mixed.exit_code != Some(0) && base.exit_code == Some(0)
}

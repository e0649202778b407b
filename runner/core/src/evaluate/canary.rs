//! After a pass, runs each test check with a canary, to prove that its suite can still fail.

use std::sync::Arc;
use std::time::Instant;

use super::{BaseRun, Evaluator, Request};
use crate::gate::{Gate, unpack_injections};
use crate::report::{CanaryStatus, Report, Status, Verdict, Violation, ViolationCode, Warning};
use crate::rules::base::{Base, ChangeSet};
use crate::rules::canary::{Canary, CanaryOutcome, is_test_check};
use crate::support::error::Result;

/// Makes a reporter select only the tests whose names contain its value.
const TEST_FILTER_VARIABLE: &str = "DONEGATE_TEST_FILTER";

/// The inputs of the runs that follow one check's pass.
#[derive(Clone, Copy)]
pub(super) struct PassedCheck<'a> {
    pub gate: &'a Gate,
    pub request: &'a Request,
    pub changes: &'a ChangeSet,
    /// The check's index in the criteria.
    pub index: usize,
    /// The time from which `request.deadline` counts.
    pub start_time: Instant,
}

impl PassedCheck<'_> {
    /// The request with the remainder of its deadline.
    pub fn create_request(&self) -> Request {
        super::blame::subtract_elapsed(self.request, self.start_time)
    }

    /// The ids of this check and of those that it depends on.
    pub fn list_check_ids(&self) -> Vec<String> {
        self.gate.list_ids_with_dependencies(vec![self.index])
    }
}

enum Conclusion {
    Failed,
    Unsupported,
    /// With the violation's message.
    Survived(String),
    /// With the reason.
    Inconclusive(String),
}

impl Evaluator {
    /// Runs the canary if `report` would complete a goal, earn a reward or pass an explicit base.
    pub(super) fn apply_canary(
        &mut self,
        gate: &Gate,
        request: &Request,
        start_time: Instant,
        report: &mut Report,
    ) {
        let is_decisive = request.is_proof
            || request.is_rollout
            || matches!(request.base, Base::Revision(_) | Base::Directory(_));
        if !is_decisive || request.base_overlay.is_some() {
            return;
        }
        let mut changes = None;
        for (index, check) in gate.criteria().checks.iter().enumerate() {
            // A rollout also earns a share of `score` for each pass.
            let is_rewarded =
                request.is_rollout && report.has_credit() && check.weight != Some(0.0);
            let is_completing = report.verdict == Verdict::Complete && check.is_required();
            if !is_rewarded && !is_completing
                || report.checks[index].status != Status::Pass
                || check.expect_exit != 0
                || check.tests.as_ref().is_some_and(|rules| rules.canary == Some(false))
                || !is_test_check(&gate.prepared()[index].command, &report.checks[index])
            {
                continue;
            }
            let subject = format!("check {}", check.id);
            let conclusion = request.base.is_explicit().then(|| {
                let changes = changes.get_or_insert_with(|| self.load_changes(request));
                let changes = changes.as_ref().map_err(ToString::to_string)?;
                let passed = PassedCheck { gate, request, changes, index, start_time };
                self.compare_canary_runs(passed, report).map_err(|error| error.to_string())
            });
            let status = match conclusion.map(|it| it.unwrap_or_else(Conclusion::Inconclusive)) {
                None => CanaryStatus::NoBase,
                Some(Conclusion::Failed) => CanaryStatus::Failed,
                Some(Conclusion::Unsupported) => CanaryStatus::Unsupported,
                Some(Conclusion::Survived(message)) if !check.is_required() => {
                    report.set_check_status(index, Status::Fail, message);
                    CanaryStatus::Survived
                }
                Some(Conclusion::Survived(message)) => {
                    let code = ViolationCode::CanarySurvived;
                    report.add_violation(Violation::new(code, subject, message));
                    CanaryStatus::Survived
                }
                Some(Conclusion::Inconclusive(reason)) => {
                    let message = format!(
                        "the canary test did not run to a conclusion: {reason}; \
                         tests.canary = false turns it off"
                    );
                    report.warnings.push(Warning::new("canary_inconclusive", subject, message));
                    CanaryStatus::Inconclusive
                }
            };
            if let Some(tests) = &mut report.checks[index].tests {
                tests.canary = Some(status);
            }
        }
        // Otherwise an interrupt during the canary would leave a pass.
        if request.cancel.is_cancelled() && report.verdict == Verdict::Complete {
            let code = ViolationCode::MachineError;
            report.add_violation(Violation::new(code, "evaluation", "interrupted"));
        }
    }

    fn compare_canary_runs(&mut self, check: PassedCheck, report: &Report) -> Result<Conclusion> {
        let PassedCheck { gate, changes, index, .. } = check;
        let injected = unpack_injections(gate, &[]).unwrap_or_default();
        let injected: Vec<_> =
            injected.iter().flat_map(|it| &it.files).map(|file| file.path.as_path()).collect();
        let command = &gate.prepared()[index].command;
        let Some(canary) = Canary::plan(command, &report.checks[index], changes, &injected) else {
            return Ok(Conclusion::Unsupported);
        };

        let own_id = std::slice::from_ref(&gate.criteria().checks[index].id);
        let mut outcome = self.run_canary(check, &canary, own_id, false)?;
        // A dependency may build what this check runs.
        let check_ids = check.list_check_ids();
        if check_ids.len() > 1 && (!outcome.has_failed() || outcome.has_survivor()) {
            outcome = self.run_canary(check, &canary, &check_ids, false)?;
        }
        if outcome.has_survivor() {
            let mut canary = canary.select_base_files(&outcome, changes);
            let mut base = self.run_canary(check, &canary, &check_ids, true)?;
            // The base's tests may import code that only the change adds.
            if outcome.find_regressed_file(&base).is_none() && !base.has_survivor() {
                canary.is_standalone = true;
                base = self.run_canary(check, &canary, &check_ids, true)?;
            }
            if let Some(path) = outcome.find_regressed_file(&base) {
                return Ok(Conclusion::Survived(format!(
                    "a test that always fails was added to {}: it fails on the base, but not \
                     with this change; remove the code or configuration that alters the test \
                     runner, its assertions or its results",
                    path.display()
                )));
            }
        }
        Ok(if outcome.has_failed() {
            Conclusion::Failed
        } else if outcome.has_survivor() {
            Conclusion::Inconclusive("it fails neither in the workspace nor on the base".into())
        } else {
            Conclusion::Inconclusive("the command ended before it, or did not select it".into())
        })
    }

    /// Runs the checks in `check_ids` with `canary`, on the base if `is_base`.
    fn run_canary(
        &mut self,
        check: PassedCheck,
        canary: &Canary,
        check_ids: &[String],
        is_base: bool,
    ) -> Result<CanaryOutcome> {
        let mut criteria = check.gate.criteria().clone();
        let id = criteria.checks[check.index].id.clone();
        // The canary is expected to fail.
        criteria.checks[check.index].retries = 0;
        // Its dependencies are filtered too, since they run only for the files that they write.
        for check in criteria.checks.iter_mut().filter(|check| check.run.is_some()) {
            check.env.insert(TEST_FILTER_VARIABLE.into(), canary.filter.clone());
        }
        let mut gate =
            Gate::restore(criteria, check.gate.start().into(), check.gate.files().clone())?;
        gate.bundles = check.gate.bundles().to_vec();
        // `fresh` bypasses the cache of base runs, whose key does not cover the canary.
        let request = Request {
            canary: Some(Arc::new(canary.clone())),
            fresh: true,
            ..check.create_request()
        };
        let run = BaseRun {
            is_from_base: Some(&|_| is_base),
            check_ids: Some(check_ids),
            ..BaseRun::default()
        };
        let reports = self.run_base(&gate, &request, check.changes, run)?;
        let report = reports.iter().find(|report| report.id == id);
        Ok(report.map(|report| canary.read_outcome(report)).unwrap_or_default())
    }
}

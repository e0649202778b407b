//! The baseline: the tests that pass when a goal is created, and must continue to pass.

use donegate_core::evaluate::{Request, SnapshotEvaluation};
use donegate_core::report::{CheckReport, Event, Status, Verdict};
use donegate_core::support::error::{Error, Result};

use super::config::GoalConfig;
use super::lifecycle::NewGoal;
use super::record::Goal;
use super::{Goals, store};

impl Goals {
    /// Evaluates the workspace of `request` against `terms`, and stores the passing tests as the
    /// baseline of `terms`.
    pub fn take_baseline(
        &mut self,
        terms: &mut GoalConfig,
        request: Request,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<SnapshotEvaluation> {
        terms.baseline = Default::default();
        let evaluation = self.evaluator.evaluate_snapshot(
            &terms.gate,
            &terms.restrict_request(request),
            on_event,
        );
        let report = &evaluation.report;
        let was_not_evaluated = |check: &CheckReport| {
            check.required && matches!(check.status, Status::Error | Status::Skipped)
        };
        if report.verdict == Verdict::Error || report.checks.iter().any(was_not_evaluated) {
            return Err(Error::fault(format!(
                "cannot take a baseline: {}",
                report.owed.join("; ")
            )));
        }
        terms.baseline = report.to_baseline();
        Ok(evaluation)
    }

    /// Like [`Goals::create`], and records the result of [`Goals::take_baseline`] as the goal's
    /// first evaluation.
    pub fn create_with_evaluation(
        &self,
        new: NewGoal,
        terms: &GoalConfig,
        evaluation: SnapshotEvaluation,
    ) -> Result<Goal> {
        self.ledger.write(|db| {
            let goal = self.create_in(db, new, store::insert_config(db, terms)?)?;
            Ok(self.record_evaluation(db, &goal, evaluation, super::complete::Intent::Report)?.goal)
        })
    }
}

impl GoalConfig {
    /// Copies the baseline of each check that has the same id and command in `earlier`.
    pub(crate) fn inherit_baseline(&mut self, earlier: &GoalConfig) {
        let command = |terms: &GoalConfig, id: &str| {
            let check = terms.gate.criteria().checks.iter().find(|check| check.id == id);
            check.map(donegate_core::criteria::Check::command)
        };
        let unchanged =
            earlier.baseline.iter().filter(|(id, _)| command(self, id) == command(earlier, id));
        self.baseline = unchanged.map(|(id, tests)| (id.clone(), tests.clone())).collect();
    }
}

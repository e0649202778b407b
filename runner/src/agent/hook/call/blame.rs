//! Loads and stores what a session gate knows about the failures that a turn did not cause.

use std::fmt::Write;

use donegate_core::report::{CheckReport, Report, Status, ViolationCode};
use donegate_core::rules::protect::{ProtectedDifference, build_violation};
use donegate_core::support::error::Result;
use donegate_core::support::text::{format_list, format_one_line};

use super::handler::CallHandler;
use crate::agent::feedback::has_protected_change;
use crate::agent::hook::event::Event;
use crate::agent::session_gate::GateKey;
use crate::goal::{Goal, GoalSnapshot, Origin};

impl CallHandler<'_> {
    /// The conclusive results of the last evaluation of the tree `digest`, which save a run on the
    /// base. `None` if `goal` is not a session gate.
    pub fn load_turn_start_checks(
        &self,
        goal: &Goal,
        digest: Option<&str>,
    ) -> Result<Option<Vec<CheckReport>>> {
        let evaluation = match digest {
            _ if goal.origin != Origin::SessionGate => return Ok(None),
            Some(digest) => self.goals.find_latest_evaluation(goal, digest)?,
            None => None,
        };
        let Some(mut evaluation) = evaluation else { return Ok(Some(Vec::new())) };
        let has_output = !evaluation.pruned;
        evaluation.report.checks.retain(|check| match check.status {
            Status::Pass => true,
            Status::Fail => {
                has_output && check.exit_code.is_some() && check.get_certain_denial().is_none()
            }
            _ => false,
        });
        Ok(Some(evaluation.report.checks))
    }

    /// The changes in `report` that only the default protections of the session gate `key` refuse.
    pub fn list_default_changes(
        &mut self,
        key: &GateKey,
        snapshot: &GoalSnapshot,
        report: &Report,
    ) -> Vec<ProtectedDifference> {
        let scan = self.load_scan(key, Some(&snapshot.goal.id));
        let Some(tree) = scan.tree.as_ref().filter(|_| has_protected_change(report)) else {
            return Vec::new();
        };
        let config = &snapshot.terms;
        let mut changes = config.protection.list_differences(&config.gate, &key.root, tree);
        changes
            .retain(|it| it.is_default && report.violations.contains(&build_violation(&it.change)));
        changes
    }

    /// Whether the proof of the session gate `goal` covers the turn. `goal complete` does not know
    /// the turn's base, so its proof does not show that no test was removed.
    pub fn is_turn_proof(&self, goal: &Goal, proof: &Report) -> Result<bool> {
        Ok(!has_tests(proof)
            || self.goals.ledger().read_note(&format_proof_key(goal))? == goal.proof)
    }

    /// Stores the id of the hook's own proof for [`Self::is_turn_proof`]. A stop normally ends the
    /// turn, and so saves none.
    pub fn save_turn_proof(&self, goal: &Goal, proof: &Report) -> Result<()> {
        if goal.origin == Origin::SessionGate && self.call.event != Event::Stop && has_tests(proof)
        {
            self.goals.ledger().update_note(&format_proof_key(goal), |note| *note = goal.proof)?;
        }
        Ok(())
    }
}

fn format_proof_key(goal: &Goal) -> String {
    format!("turn proof {}", goal.id)
}

fn has_tests(report: &Report) -> bool {
    report.checks.iter().any(|check| check.tests.is_some())
}

fn list_removed_tests(report: &Report) -> Vec<&String> {
    let results = report.checks.iter().flat_map(|check| &check.tests);
    results.flat_map(|tests| &tests.comparison.removed).collect()
}

/// The advice for a refusal that is not repeated.
pub fn format_single_refusal_advice(report: &Report) -> String {
    let mut advice = String::new();
    if report.checks.iter().any(|check| check.preexisting) {
        advice += "The failures shown were there before this turn. Fix them if that is your task; otherwise leave them, say so and finish again. ";
    }
    if report.violations.iter().any(|violation| violation.code == ViolationCode::TestsRemoved) {
        advice += "Restore the removed tests and make them pass. If the task requires their removal, give the reason and finish again: the user is shown the tests and your reason. ";
    }
    if has_protected_change(report) {
        advice += "The protected files shown define the checks, so undo your changes to them. If the task requires those, give the reason and finish again: the user is shown the changes and your reason.";
    }
    advice.trim_end().to_owned()
}

/// The notice for a turn that ends with older failures or removed tests. `last_message` is the agent's.
pub fn format_release_notice(goal: &Goal, report: &Report, last_message: Option<&str>) -> String {
    let mut notice =
        format!("no pass is recorded; `donegate goal show {}` has the details.", goal.id);
    let removed = list_removed_tests(report);
    if !removed.is_empty() {
        let _ = write!(
            notice,
            " This turn removed or skipped tests that do not pass on the new code: {}.",
            format_one_line(&format_list(&removed), 1500),
        );
    }
    let violations = report.violations.iter();
    let changed: Vec<_> =
        violations.filter(|it| it.code == ViolationCode::ProtectedChanged).collect();
    if !changed.is_empty() {
        let changed = format_one_line(&format_list(&changed), 500);
        let _ = write!(notice, " This turn changed what defines the checks: {changed}.");
    }
    if !removed.is_empty() || !changed.is_empty() {
        let reason = last_message.filter(|message| !message.trim().is_empty());
        let reason = format_one_line(reason.unwrap_or("see its last message."), 1000);
        let _ = write!(notice, " The agent's reason: {reason}");
    }
    for check in report.checks.iter().filter(|check| check.preexisting) {
        let _ = write!(notice, "\nCheck {} also failed before this turn", check.id);
        let tests = check.tests.iter().flat_map(|tests| &tests.comparison.preexisting);
        let names: Vec<_> = tests.chain(&check.diagnostics.preexisting).collect();
        if !names.is_empty() {
            let _ = write!(notice, ": {}", format_one_line(&format_list(&names), 500));
        }
        notice.push('.');
    }
    notice
}
